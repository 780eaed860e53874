package calibrate

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/inferrail/inferrail/internal/bench/profile"
)

// fitPrefill finds a, b and d in a*u + b*u*(c + u/2) + d, and returns the fit's relative error.
func fitPrefill(probes []profile.Probe) (profile.CostModel, float64) {
	terms, secs := make([][]float64, len(probes)), make([]float64, len(probes))
	for i, p := range probes {
		u, c := float64(p.UncachedTokens), float64(p.CachedTokens)
		terms[i], secs[i] = []float64{u, u * (c + u/2), 1}, p.EngineSecs
	}
	x, relative := fit(terms, secs)
	return profile.CostModel{PrefillTokenSecs: x[0], PrefillPairSecs: x[1], PrefillFixedSecs: x[2]}, relative
}

// fitDecode finds the time of a step with one sequence, and what each further one adds.
func fitDecode(batches []profile.Batch) (first, further float64) {
	terms, secs := make([][]float64, len(batches)), make([]float64, len(batches))
	for i, b := range batches {
		terms[i], secs[i] = []float64{1, float64(b.Sequences - 1)}, b.StepSecs
	}
	x, _ := fit(terms, secs)
	return x[0], x[1]
}

// fit returns the weights, none negative, that bring each row of terms closest to its time, and the root mean square
// of the errors. Errors are relative: times span three orders of magnitude, and the short ones carry the fixed cost.
//
// The optimum is the ordinary least-squares fit of the terms that it does not set to zero. With so few terms, trying
// every subset is exact and simpler than an active-set method.
func fit(terms [][]float64, secs []float64) (weights []float64, relative float64) {
	const resolution = 1e-6 // A time of zero would weigh without bound.
	rows, columns := len(terms), len(terms[0])
	a, b := mat.NewDense(rows, columns, nil), mat.NewVecDense(rows, nil)
	for i, row := range terms {
		scale := 1 / max(secs[i], resolution)
		floats.ScaleTo(a.RawRowView(i), scale, row)
		b.SetVec(i, scale*secs[i])
	}
	weights, least := make([]float64, columns), b.Norm(2)
	for subset := 1; subset < 1<<columns; subset++ {
		x, ok := solve(a, b, subset)
		if !ok {
			continue
		}
		var residual mat.VecDense
		residual.MulVec(a, mat.NewVecDense(columns, x))
		residual.SubVec(&residual, b)
		if norm := residual.Norm(2); norm < least {
			weights, least = x, norm
		}
	}
	return weights, least / math.Sqrt(float64(rows))
}

// solve fits the columns whose bits are set in subset. It fails if a weight is negative or not determined.
func solve(a *mat.Dense, b *mat.VecDense, subset int) ([]float64, bool) {
	rows, columns := a.Dims()
	var chosen []int
	for j := range columns {
		if subset>>j&1 == 1 {
			chosen = append(chosen, j)
		}
	}
	if len(chosen) > rows {
		return nil, false
	}
	// Columns of unit length keep the system well conditioned, though one counts prompts and another pairs of tokens.
	part, norms := mat.NewDense(rows, len(chosen), nil), make([]float64, len(chosen))
	for k, j := range chosen {
		column := mat.Col(nil, j, a)
		if norms[k] = floats.Norm(column, 2); norms[k] == 0 {
			return nil, false
		}
		floats.Scale(1/norms[k], column)
		part.SetCol(k, column)
	}
	var solution mat.VecDense
	if solution.SolveVec(part, b) != nil {
		return nil, false
	}
	x := make([]float64, columns)
	for k, j := range chosen {
		if x[j] = solution.AtVec(k) / norms[k]; !(x[j] > 0) {
			return nil, false
		}
	}
	return x, true
}
