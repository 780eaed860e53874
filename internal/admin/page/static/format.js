// Writes quantities for people. A value that is not known is a dash.

const unknown = "–";
const known = (write) => (value, ...rest) => (value == null ? unknown : write(value, ...rest));
const digits = (value, places) => value.toLocaleString("en", { minimumFractionDigits: places, maximumFractionDigits: places });

export const count = known((value) => digits(value, 0));
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const rate = known((value) => digits(value, value < 100 ? 1 : 0));
export const percent = known((share, places = 0) => `${digits(100 * share, places)}%`);
export const compact = known((value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }));

// duration picks the unit that leaves two or three digits.
export const duration = known((secs) => {
  const units = [[0.001, "ms", 0.9995], [1, "s", 239.5], [60, "min", 7200], [3600, "h", 360000], [86400, "days", Infinity]];
  const [size, unit] = units.find(([, , below]) => secs < below);
  const value = secs / size;
  return `${digits(value, value > 0 && value < 9.95 ? 1 : 0)}\u00a0${unit}`;
});

// words turns a name such as kv_pressure into prose.
export const words = (name) => name.replaceAll("_", " ").replace(/\bkv\b/, "KV");
