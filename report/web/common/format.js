// Numbers and names as text.

/** @typedef {"samples" | "time" | "launches" | "cpu" | "idle" | "sync" | "bytes"} Metric */

const COUNT_FORMAT = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
/** By the number of significant digits. */
const ROUNDED_FORMATS = Object.fromEntries([2, 3, 4].map((digits) => [digits, new Intl.NumberFormat("en-US", { maximumSignificantDigits: digits })]));

/** The outermost of a name, unless it is an operator's class. */
const SCOPE = /^(?:[^:<]|<[^>]*>)*::(?!operator)/;
const LEAST_HEAD = 4;

const TIME_UNITS = ["ns", "µs", "ms", "s"];
const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB"];

/** @type {Record<Metric, {units?: string[], ofKernels?: boolean, goesIntoKernels?: boolean, meaning: string}>} */
export const METRICS = {
	samples: { ofKernels: true, goesIntoKernels: true, meaning: "PC samples: time on the SMs, so small grids look small." },
	time: { ofKernels: true, goesIntoKernels: true, units: TIME_UNITS, meaning: "GPU time. Inside a kernel, its samples divide it." },
	launches: { ofKernels: true, meaning: "the number of kernel launches." },
	cpu: { units: TIME_UNITS, meaning: "CPU time, summed over the host's threads." },
	idle: { units: TIME_UNITS, meaning: "the time in which a GPU ran nothing, under what the thread that ended the gap was doing." },
	sync: { units: TIME_UNITS, meaning: "the time that threads waited for the GPU in synchronising calls." },
	bytes: { units: BYTE_UNITS, meaning: "the bytes that were copied or set." },
};

/** @type {Metric[]} Those that are known only while kernels are timed. */
export const TRACED_METRICS = ["time", "idle", "bytes"];

/**
 * @param {number} count Fractional when it is a caller's part of a count, or a count for each launch.
 * @param {2 | 3} [digits] At least so many.
 * @returns {string}
 */
export function formatCount(count, digits = 2) {
	return (count < 10 ** (digits - 1) ? ROUNDED_FORMATS[digits] : COUNT_FORMAT).format(count);
}

/**
 * @param {number} count
 * @param {string} noun In the singular.
 * @returns {string}
 */
export function counted(count, noun) {
	return `${formatCount(count)} ${noun}${count === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;
}

/**
 * @param {number} value
 * @param {Metric} metric
 * @param {3 | 4} [digits]
 * @returns {string} Without the name of what is counted.
 */
export function formatNumber(value, metric, digits = 4) {
	const { units } = METRICS[metric];
	if (!units) return formatCount(value);
	let step = 0;
	// What would round up to 1,000 takes the next unit.
	while (step < units.length - 1 && value >= (1000 - 500 / 10 ** digits) * 1000 ** step) step++;
	return `${ROUNDED_FORMATS[digits].format(value / 1000 ** step)} ${units[step]}`;
}

/**
 * @param {number} value
 * @param {Metric} metric
 * @returns {string}
 */
export function formatValue(value, metric) {
	const number = formatNumber(value, metric);
	if (METRICS[metric].units) return number;
	if (number !== "1") return `${number} ${metric}`;
	return metric === "samples" ? "1 sample" : "1 launch";
}

/**
 * Never rounds something to nothing, or a part to the whole.
 * @param {number} part
 * @param {number} [whole]
 * @returns {string}
 */
export function formatShare(part, whole = 1) {
	const percent = whole > 0 ? (100 * part) / whole : 0;
	if (percent > 0 && percent < 0.05) return "<0.1%";
	if (percent >= 99.95 && percent < 100.05) return percent > 100 - 1e-9 ? "100%" : ">99.9%";
	return `${percent.toFixed(1)}%`;
}

/**
 * @param {string} text
 * @param {boolean | undefined} estimated
 * @returns {string}
 */
export function marked(text, estimated) {
	return estimated ? `≈${text.replace(/^[<>]/, " $&")}` : text;
}

/**
 * @param {number} offset
 * @returns {string}
 */
export function formatOffset(offset) {
	return `0x${offset.toString(16).padStart(4, "0")}`;
}

/**
 * @param {string} path
 * @returns {string}
 */
export function baseName(path) {
	return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * Neighbours often share their namespaces, their template, their file or the start of a module's path, so it is those that go first.
 * @param {string} name
 * @param {number} room In characters.
 * @returns {string}
 */
export function fitName(name, room) {
	let rest = name;
	const path = name.length > room && /^([^ ]+) \(\w+\)$/.exec(name)?.[1];
	if (path) {
		const parts = path.split(".");
		return parts.map((_, first) => parts.slice(first).join(".")).find((end) => end.length <= room) ?? parts[parts.length - 1];
	}
	while (rest.length > room && SCOPE.test(rest)) rest = rest.replace(SCOPE, "");
	const head = /^\w+(?=<[^>]*[^…>][^>]*>$|<.*>…>$)/.exec(rest)?.[0].length ?? 0;
	const kept = Math.max(LEAST_HEAD, Math.floor(room - (rest.length - head) - 1));
	if (rest.length > room && kept + 1 < head) rest = `${rest.slice(0, kept)}…${rest.slice(head)}`;
	if (rest.length > 1.2 * room) rest = rest.replace(/^.+(?=:\d+$)|^0x[0-9a-f]+ /, "");
	return rest;
}
