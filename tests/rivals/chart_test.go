//go:build bench && linux

package rivals

import (
	"bytes"
	"image/color"
	"math"
	"os"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A chart's measures, in points.
const (
	panelWidth, panelHeight = 340, 112
	nameWidth, valueWidth   = 80, 60
	barHeight, barPitch     = 13, 18
)

// drawBars writes an SVG with a panel for each of the named rows, two abreast, and a bar for each program at its best.
func drawBars(file string, all *sheet, names ...string) error {
	height := vg.Length(panelHeight * ((len(names) + 1) / 2))
	canvas := vgsvg.New(2*panelWidth, height)
	c := draw.New(canvas)
	c.SetColor(color.White) // or a dark page would show through
	c.Fill(c.Path())
	for i, name := range names {
		r := rows()[slices.IndexFunc(rows(), func(r row) bool { return r.name == name })]
		drawPanel(c, vg.Point{X: vg.Length(i%2) * panelWidth, Y: height - vg.Length(i/2)*panelHeight}, all, r)
	}
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	const family = "font-family:Liberation Sans" // which few browsers have
	return os.WriteFile(file, bytes.ReplaceAll(svg.Bytes(), []byte(family), []byte(family+",Arial,sans-serif")), 0o644)
}

func drawPanel(c draw.Canvas, topLeft vg.Point, all *sheet, r row) {
	write := func(x, y, size vg.Length, align text.XAlignment, words string) {
		face := font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
		style := text.Style{Color: color.Black, Font: face, XAlign: align, YAlign: draw.YCenter, Handler: plot.DefaultTextHandler}
		c.FillText(style, vg.Point{X: topLeft.X + x, Y: y}, words)
	}
	better, longest := " (less is better)", 0.0
	if r.moreIsBest {
		better = ""
	}
	write(10, topLeft.Y-16, 11, draw.XLeft, r.title+better)
	measured := slices.DeleteFunc(programs(), func(program string) bool { return math.IsNaN(r.best(all, program)) })
	for _, program := range measured {
		longest = max(longest, r.best(all, program), math.SmallestNonzeroFloat64)
	}
	for i, program := range measured {
		value, fill := r.best(all, program), color.Color(color.Gray{Y: 170})
		if program == inferrail {
			fill = color.RGBA{G: 0x72, B: 0xb2, A: 0xff}
		}
		y, length := topLeft.Y-38-vg.Length(i)*barPitch, vg.Length(value/longest)*(panelWidth-nameWidth-valueWidth)
		left := topLeft.X + nameWidth
		c.SetColor(fill)
		c.Fill(vg.Rectangle{Min: vg.Point{X: left, Y: y - barHeight/2.0}, Max: vg.Point{X: left + length, Y: y + barHeight/2.0}}.Path())
		write(nameWidth-6, y, 10, draw.XRight, program)
		write(nameWidth+length+5, y, 10, draw.XLeft, number(value))
	}
}
