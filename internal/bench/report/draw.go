package report

import (
	"bytes"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/inferrail/inferrail/internal/router/policy"
)

// A chart's measures, in points.
const (
	chartWidth, chartHeight = 680, 340
	legendWidth             = 135
	rowHeight               = 22
	margin                  = 8
)

// mark gives a policy the same colour and shape in every chart. The shapes tell apart what colours may not.
func mark(name string) draw.GlyphStyle {
	style := func(rgb uint32, shape draw.GlyphDrawer) draw.GlyphStyle {
		return draw.GlyphStyle{Color: color.RGBA{uint8(rgb >> 16), uint8(rgb >> 8), uint8(rgb), 255}, Shape: shape, Radius: 3}
	}
	switch name {
	case policy.FleetCost:
		return style(0x000000, draw.CircleGlyph{})
	case policy.CostModel, "p50":
		return style(0x0072b2, draw.BoxGlyph{})
	case policy.KVAware:
		return style(0x56b4e9, draw.PyramidGlyph{})
	case policy.PrefixHash:
		return style(0x332288, draw.PlusGlyph{})
	case policy.LeastRequest, "p99":
		return style(0xd7191c, draw.CircleGlyph{})
	case policy.P2C:
		return style(0x882255, draw.SquareGlyph{})
	case policy.RoundRobin:
		return style(0x777777, draw.CrossGlyph{})
	case policy.Random:
		return style(0x999933, draw.TriangleGlyph{})
	case policy.SGLangCacheAware:
		return style(0xe69f00, draw.BoxGlyph{})
	case policy.DynamoKV:
		return style(0x009e73, draw.PyramidGlyph{})
	case policy.LLMDWeighted:
		return style(0xe377c2, draw.CircleGlyph{})
	case policy.LLMDSticky:
		return style(0x7b3294, draw.SquareGlyph{})
	case policy.LMetric:
		return style(0x8c510a, draw.TriangleGlyph{})
	}
	return style(0xaaaaaa, draw.RingGlyph{})
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func (c *chart) svg() ([]byte, error) {
	p, legend := plot.New(), plot.NewLegend()
	p.Title.Text, p.X.Label.Text = shorten(c.title, 90), c.xLabel
	p.Title.TextStyle.Font, p.Title.Padding = sans(13), margin
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Label.Padding, axis.Tick.Label.Font = sans(11), 4, sans(10)
		axis.Tick.Marker, axis.Padding = plot.TickerFunc(evenTicks), 0
	}
	legend.TextStyle.Font, legend.Top, legend.Left, legend.Padding = sans(10), true, true, 4
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	if c.rows != nil {
		grid.Horizontal.Color = nil // lines go between rows, not through them
	}
	p.Add(grid)
	for i := range c.rows {
		y := float64(i) + 0.5
		border := plotter.NewFunction(func(float64) float64 { return y })
		border.LineStyle, border.Samples = draw.LineStyle{Color: color.Gray{Y: 200}, Width: 0.5}, 2
		p.Add(border)
	}
	if err := c.addSeries(p, &legend); err != nil {
		return nil, err
	}

	height := vg.Length(chartHeight)
	p.X.Min, p.X.Max = 0, p.X.Max*1.03
	switch {
	case c.rows != nil:
		var ticks plot.ConstantTicks
		for i, name := range c.rows {
			ticks = append(ticks, plot.Tick{Value: float64(i), Label: shorten(name, 45) + " "})
		}
		p.Y.Tick.Marker, p.Y.Tick.Length = ticks, 0
		p.Y.Min, p.Y.Max = -0.5, float64(len(c.rows))-0.5
		height = vg.Length(max(80+rowHeight*len(c.rows), 60+17*len(c.series)))
	case c.logY:
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
		p.Y.Min, p.Y.Max = p.Y.Min/1.3, p.Y.Max*1.3
	default:
		p.Y.Min = 0
	}

	canvas := vgsvg.New(chartWidth, height)
	whole := draw.New(canvas)
	whole.SetColor(color.White) // or a dark page would show through
	whole.Fill(whole.Path())
	left := vg.Length(margin)
	if c.yLabel != "" { // The library's own label squeezes a logarithmic axis.
		style := p.Y.Label.TextStyle
		style.Rotation, style.XAlign, style.YAlign = math.Pi/2, draw.XCenter, draw.YTop
		whole.FillText(style, vg.Point{X: margin, Y: height / 2}, c.yLabel)
		left += 2 * margin
	}
	p.Draw(draw.Crop(whole, left, -legendWidth, margin, -margin))
	legend.Draw(draw.Crop(whole, chartWidth-legendWidth+margin, 0, 0, -4*margin))
	var out bytes.Buffer
	if _, err := canvas.WriteTo(&out); err != nil {
		return nil, err
	}
	// Few browsers have this font, and Arial has the same widths.
	const family = `style="font-family:Liberation Sans`
	return bytes.ReplaceAll(out.Bytes(), []byte(family), []byte(family+",Arial,sans-serif")), nil
}

func (c *chart) addSeries(p *plot.Plot, legend *plot.Legend) error {
	var layers []plot.Plotter
	for _, s := range c.series {
		line, marks, err := plotter.NewLinePoints(s.points)
		if err != nil {
			return err
		}
		marks.GlyphStyle = mark(s.name)
		if c.rows != nil {
			layers = append(layers, marks)
			legend.Add(shorten(s.name, 20), marks)
			continue
		}
		marks.Radius, line.Color, line.Width = 2.2, marks.Color, 1.1
		if s.name == ours {
			line.Width = 2.2
		}
		layers = append(layers, marks, line)
		legend.Add(shorten(s.name, 20), line, marks)
	}
	if c.guide.points != nil {
		line, err := plotter.NewLine(c.guide.points)
		if err != nil {
			return err
		}
		line.Color, line.Dashes = color.Gray{Y: 80}, []vg.Length{4, 3}
		layers = append(layers, line)
		legend.Add(c.guide.name, line)
	}
	slices.Reverse(layers) // the default policy comes first, and goes on top
	p.Add(layers...)
	return nil
}

// evenTicks steps by 1, 2 or 5 times a power of ten.
func evenTicks(low, high float64) []plot.Tick {
	const most = 8
	step := math.Pow10(int(math.Floor(math.Log10((high - low) / most))))
	for _, factor := range []float64{1, 2, 5, 10} {
		if (high-low)/(step*factor) <= most {
			step *= factor
			break
		}
	}
	var ticks []plot.Tick
	for i := math.Ceil(low / step); i*step <= high && len(ticks) <= most; i++ {
		ticks = append(ticks, plot.Tick{Value: i * step, Label: number(i * step)})
	}
	return ticks
}

// logTicks names 1, 2 and 5 times each power of ten, or only the powers if there are many.
func logTicks(low, high float64) []plot.Tick {
	factors := []float64{1, 2, 5}
	if high/low > 1e4 {
		factors = factors[:1]
	}
	var ticks []plot.Tick
	for power := int(math.Floor(math.Log10(low))); math.Pow10(power) <= high; power++ {
		for _, factor := range factors {
			if value := factor * math.Pow10(power); value >= low && value <= high {
				ticks = append(ticks, plot.Tick{Value: value, Label: number(value)})
			}
		}
	}
	return ticks
}

func shorten(text string, most int) string {
	runes := []rune(Flat(text))
	if len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return string(runes)
}
