package jinja

import (
	"math"
	"math/big"
	"strconv"
	"strings"
)

// maxDigits is Python's own limit on converting between integers and decimal text.
const maxDigits = 4300

// bigSteps is the least that an operation through math/big counts for.
const bigSteps = 16

func bigInt(n *big.Int) Value {
	if n.IsInt64() {
		return Int(n.Int64())
	}
	if n.BitLen() > MaxIntBits {
		panic(intTooLarge())
	}
	return Value{kind: kindBig, ref: n}
}

func intTooLarge() failure { return exceeded("an integer is larger than %d bits", MaxIntBits) }

func parseInteger(text string, base int) (Value, bool) {
	if n, err := strconv.ParseInt(text, base, 64); err == nil {
		return Int(n), true
	}
	if len(strings.TrimLeft(text, "+-")) > maxDigits {
		return Value{}, false
	}
	n, ok := new(big.Int).SetString(text, base)
	if !ok {
		return Value{}, false
	}
	return bigInt(n), true
}

func (v Value) mustFloat() float64 {
	switch {
	case v.kind == kindFloat:
		return v.float()
	case v.isSmallInt():
		return float64(v.num)
	case v.kind != kindBig:
		panic(wrongType(v, "a number"))
	}
	f, _ := v.big().Float64()
	if math.IsInf(f, 0) {
		panic(fail("the integer is too large for a float"))
	}
	return f
}

func isFinite(f float64) bool { return !math.IsInf(f, 0) && !math.IsNaN(f) }

// truncate is Python's int of a float.
func truncate(f float64) Value {
	if !isFinite(f) {
		panic(fail("%v cannot be an integer", f))
	}
	if math.Abs(f) < 1<<62 {
		return Int(int64(f))
	}
	n, _ := big.NewFloat(f).Int(nil)
	return bigInt(n)
}

func (s *state) signed(op string, v Value) Value {
	switch {
	case v.kind != kindFloat:
		return s.arithmetic(op, Int(0), v)
	case op == "-":
		return Float(-v.float())
	}
	return v
}

func (s *state) arithmetic(op string, x, y Value) Value {
	switch {
	case x.kind == kindUndefined:
		panic(wrongType(x, ""))
	case y.kind == kindUndefined:
		panic(wrongType(y, ""))
	case !x.isNumber() || !y.isNumber():
		panic(fail("%s cannot take a %s and a %s", op, x.typeName(), y.typeName()))
	case (op[0] == '/' || op == "%") && !y.Truth():
		panic(fail("division by zero"))
	case x.kind == kindFloat || y.kind == kindFloat:
		return Float(floatArithmetic(op, x.mustFloat(), y.mustFloat()))
	case x.isSmallInt() && y.isSmallInt() && op != "**" && x.num == int64(int32(x.num)) && y.num == int64(int32(y.num)):
		return smallArithmetic(op, x.num, y.num)
	case op == "**" && y.big().Sign() < 0:
		return Float(floatPower(x.mustFloat(), y.mustFloat()))
	}
	return s.bigArithmetic(op, x.big(), y.big())
}

// smallArithmetic takes operands of 32 bits, which cannot overflow.
func smallArithmetic(op string, x, y int64) Value {
	switch op {
	case "+":
		return Int(x + y)
	case "-":
		return Int(x - y)
	case "*":
		return Int(x * y)
	case "/":
		return Float(float64(x) / float64(y))
	}
	quotient, rest := x/y, x%y
	if rest != 0 && (rest < 0) != (y < 0) {
		quotient, rest = quotient-1, rest+y
	}
	if op == "%" {
		return Int(rest)
	}
	return Int(quotient)
}

func (s *state) bigArithmetic(op string, x, y *big.Int) Value {
	s.spendOnBig(x.BitLen() + y.BitLen())
	z := new(big.Int)
	switch op {
	case "+":
		return bigInt(z.Add(x, y))
	case "-":
		return bigInt(z.Sub(x, y))
	case "*":
		return bigInt(z.Mul(x, y))
	case "**":
		if x.BitLen() > 1 && (y.BitLen() > 31 || int64(x.BitLen()-1)*y.Int64() > MaxIntBits) {
			panic(intTooLarge())
		}
		s.spendOnBig(z.Exp(x, y, nil).BitLen())
		return bigInt(z)
	case "/":
		s.step(4 * bigSteps)
		f, _ := new(big.Rat).SetFrac(x, y).Float64()
		if math.IsInf(f, 0) {
			panic(fail("the quotient is too large for a float"))
		}
		if x.Sign() == 0 {
			f = math.Copysign(0, float64(y.Sign()))
		}
		return Float(f)
	}
	quotient, rest := z.QuoRem(x, y, new(big.Int))
	if rest.Sign()*y.Sign() < 0 {
		quotient.Sub(quotient, big.NewInt(1))
		rest.Add(rest, y)
	}
	if op == "%" {
		return bigInt(rest)
	}
	return bigInt(quotient)
}

// spendOnBig accounts for work that is quadratic in the size of an integer.
func (s *state) spendOnBig(bits int) {
	words := bits / 64
	s.step(bigSteps + words*words/4)
	s.allocate(bits / 8)
}

func floatArithmetic(op string, x, y float64) float64 {
	switch op {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		return floatPower(x, y)
	}
	rest := math.Mod(x, y)
	quotient := (x - rest) / y
	if rest != 0 && (rest < 0) != (y < 0) {
		quotient, rest = quotient-1, rest+y
	}
	switch {
	case op == "%":
		return math.Copysign(rest, y)
	case quotient == 0:
		return math.Copysign(0, x/y)
	}
	whole := math.Floor(quotient)
	if quotient-whole > 0.5 {
		whole++
	}
	return whole
}

func floatPower(x, y float64) float64 {
	z := math.Pow(x, y)
	switch {
	case !isFinite(x) || !isFinite(y):
		return z
	case math.IsNaN(z):
		panic(unsupported("complex numbers"))
	case math.IsInf(z, 0):
		panic(fail("the power is too large for a float, or divides by zero"))
	case y != math.Trunc(y) || math.Abs(y) > 2048 || x == 0:
		return z
	}
	// C's pow rounds correctly nearly always; math.Pow rounds after every multiplication.
	const precision = 128
	power, base := big.NewFloat(1).SetPrec(precision), big.NewFloat(x).SetPrec(precision)
	for n := int(math.Abs(y)); n > 0; n >>= 1 {
		if n&1 == 1 {
			power.Mul(power, base)
		}
		base.Mul(base, base)
	}
	if y < 0 {
		power.Quo(big.NewFloat(1), power)
	}
	z, _ = power.Float64()
	return z
}

// floatRepr is Python's repr of a float.
func floatRepr(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', -1, 64) + ".0"
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

// intText writes an int or a bool as a number.
func (s *state) intText(v Value, base int) string {
	if v.kind != kindBig {
		return strconv.FormatInt(v.num, base)
	}
	s.spendOnBig(v.big().BitLen())
	text := v.big().Text(base)
	if base == 10 && len(strings.TrimPrefix(text, "-")) > maxDigits {
		panic(fail("the integer has more than %d digits", maxDigits))
	}
	return text
}
