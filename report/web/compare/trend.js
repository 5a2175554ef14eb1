// The page of gpusample trend: a chart for the step, and for each kernel and shape, with a line for each model of GPU.

import { embeddedData, fillInParts, filled, make, titled, withAttributes } from "../common/dom.js";
import { counted, formatShare } from "../common/format.js";
import { groupBy } from "../common/util.js";
import { changeText, dateText, durationText, filtersNote, legendItem, warningsBox, wideTable } from "./parts.js";

/** @import { Content } from "../common/dom.js" */
/** @import { CompareWarning, Difference } from "./parts.js" */

/**
 * @typedef {object} TrendPoint
 * @property {number} run
 * @property {string} label
 * @property {number} mean_ns
 * @property {boolean} estimated
 * @property {number | null} launches
 * @property {number} share
 * @property {string} shape
 * @property {number | null} baseline_ns
 * @property {number | null} noise
 * @property {"slower" | "faster" | "resized" | null} step
 *
 * @typedef {object} TrendSeries
 * @property {string} name
 * @property {string} short_name
 * @property {string | null} gpu
 * @property {string} shape
 * @property {boolean} communication
 * @property {"slower" | "too noisy" | "same" | "too few" | "gone"} verdict
 * @property {number | null} slower_since
 * @property {TrendPoint[]} points
 *
 * @typedef {object} TrendData
 * @property {{path: string, label: string, started: string, differences: Difference[]}[]} runs
 * @property {string} filters
 * @property {string} summary
 * @property {CompareWarning[]} warnings
 * @property {number} left_out
 * @property {(TrendSeries & {summary: string})[]} steps
 * @property {TrendSeries[]} series
 *
 * @typedef {"launch" | "step"} TrendUnit
 * @typedef {{x: (run: number) => number, y: (ns: number) => number, ticks: number[]}} TrendScales
 */

const CHART = { width: 420, height: 170, left: 58, right: 10, top: 10, bottom: 22 };
const CHARTS_AT_ONCE = 24;
const MODEL_COLOURS = 4;
const MODEL_DASHES = ["none", "6 3", "2 3"];
/** The axis reaches at least this far from the data, so that noise does not look like a cliff. */
const LEAST_REACH = 0.08;
const LETTER_WIDTH = 6.6;
const STEP_MARKS = { slower: "M0 -7 7 5H-7Z", faster: "M0 7 7 -5H-7Z", resized: "M-5 -5H5V5H-5Z" };

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Content} children
 */
function svg(tag, attributes, ...children) {
	return filled(withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);
}

/**
 * @param {TrendData} data
 * @param {TrendSeries[]} lines
 * @returns {TrendScales}
 */
function chartScales(data, lines) {
	const means = lines.flatMap((line) => line.points.map((point) => point.mean_ns));
	const low = Math.min(...means) * (1 - LEAST_REACH);
	const high = Math.max(...means) * (1 + LEAST_REACH);
	const power = 10 ** Math.floor(Math.log10((high - low) / 5));
	const step = power * ([1, 2, 5].find((factor) => (high - low) / (factor * power) <= 5) ?? 10);
	const ticks = [];
	for (let count = Math.ceil(low / step); count * step <= high; count++) ticks.push(count * step);
	const slot = (CHART.width - CHART.left - CHART.right) / data.runs.length;
	const span = CHART.height - CHART.top - CHART.bottom;
	return {
		x: (run) => CHART.left + (run + 0.5) * slot,
		y: (ns) => CHART.top + span * Math.max(0, Math.min(1, (high - ns) / (high - low))),
		ticks,
	};
}

/**
 * Dates lose what all runs have in common, and what none needs.
 * @param {TrendData} data
 * @returns {string[]}
 */
function shortLabels({ runs }) {
	const days = new Set(runs.map((run) => run.started.slice(0, 10))).size;
	return runs.map(({ label, started }) => {
		if (label !== started) return label;
		if (days === 1) return started.slice(11, 19);
		return days > runs.length / 3 ? started.slice(0, 10) : started.slice(5, 16).replace("T", " ");
	});
}

/**
 * @param {TrendData} data
 * @param {TrendScales} scales
 */
function chartAxes(data, { x, y, ticks }) {
	const axes = svg("g", { "aria-hidden": "true" });
	for (const tick of ticks)
		axes.append(
			svg("line", { class: "grid", x1: CHART.left, x2: CHART.width - CHART.right, y1: y(tick), y2: y(tick) }),
			svg("text", { x: CHART.left - 6, y: y(tick) + 4, "text-anchor": "end" }, durationText(tick)),
		);
	// From the latest run backwards, as many as fit.
	let free = Infinity;
	for (const [run, whole] of [...shortLabels(data).entries()].reverse()) {
		// Labels of a series of runs often differ only at their ends.
		const label = whole.length > 14 ? `${whole.slice(0, 6)}…${whole.slice(-7)}` : whole;
		const half = (label.length * LETTER_WIDTH) / 2;
		const middle = Math.min(x(run), CHART.width - half);
		if (middle + half > free) continue;
		axes.append(
			svg("line", { class: "grid", x1: x(run), x2: x(run), y1: CHART.height - CHART.bottom, y2: CHART.height - CHART.bottom + 5 }),
			svg("text", { x: middle, y: CHART.height - 5, "text-anchor": "middle" }, label),
		);
		free = middle - half - 14;
	}
	return axes;
}

/**
 * @param {TrendPoint} point
 * @param {TrendUnit} unit
 */
function describePoint({ label, mean_ns, estimated, launches, shape, baseline_ns, noise, step }, unit) {
	const what = `${dateText(label)}: ${durationText(mean_ns, estimated)}, ${counted(launches ?? 0, unit)}`;
	if (step === "resized") return `${what}. ${shape ? `Resized to ${shape}` : "It does other work"}.`;
	if (baseline_ns === null || noise === null) return `${what}. Too few runs before it to judge.`;
	return `${what}. ${changeText(mean_ns / baseline_ns - 1)} on ${step ? "earlier" : "like"} runs, whose noise is ±${formatShare(noise)}.`;
}

/**
 * @param {TrendSeries} line
 * @param {TrendScales} scales
 * @param {HTMLElement} readout
 * @param {TrendUnit} unit
 */
function chartLine({ points }, { x, y }, readout, unit) {
	const group = svg("g", {});
	points.forEach(({ run, baseline_ns, noise }, index) => {
		if (baseline_ns === null || noise === null) return;
		const left = (x(points[index - 1].run) + x(run)) / 2;
		const right = (x(run) + x(points[index + 1]?.run ?? run + 1)) / 2;
		const [top, bottom] = [y(baseline_ns * (1 + noise)), y(baseline_ns / (1 + noise))];
		group.append(svg("rect", { class: "band", x: left, y: top, width: right - left, height: bottom - top, "shape-rendering": "crispEdges" }));
	});
	const course = points.map((point, index) => `${index && point.step !== "resized" ? "L" : "M"}${x(point.run)} ${y(point.mean_ns)}`);
	group.append(svg("path", { class: "course", d: course.join("") }));
	const radius = x(1) - x(0) < 6 ? 1.5 : 3.5;
	for (const point of points) {
		const transform = `translate(${x(point.run)} ${y(point.mean_ns)})`;
		const text = describePoint(point, unit);
		const isStop = point.step || point === points.at(-1);
		const target = svg("circle", { class: "target", r: 9, transform, role: "img", "aria-label": text, tabindex: isStop ? 0 : -1 });
		target.onmouseenter = target.onfocus = () => readout.replaceChildren(make("span", "", text));
		group.append(
			point.step
				? svg("path", { class: `mark ${point.step}`, d: STEP_MARKS[point.step], transform })
				: svg("circle", { class: "mark", r: radius, transform }),
			target,
		);
	}
	return group;
}

/**
 * @param {TrendData} data
 * @param {TrendSeries} line
 * @param {TrendUnit} unit
 * @returns {Content[]}
 */
function lineStatus(data, { points, slower_since, verdict }, unit) {
	const labels = shortLabels(data);
	const latest = points[points.length - 1];
	const since = points.find((point) => point.run === slower_since);
	const figure = durationText(latest.mean_ns, latest.estimated);
	if (since?.baseline_ns) {
		const change = changeText(latest.mean_ns / since.baseline_ns - 1);
		return [`${figure} `, make("span", "verdict slower", `▲ ${change}`), ` since ${labels[since.run]}`];
	}
	if (verdict === "too noisy") return [`${figure} `, make("span", "verdict undecided", "too noisy to judge")];
	if (unit === "step" && verdict !== "gone") return [figure];
	const note = verdict === "gone" ? `last seen ${labels[latest.run]}` : `${formatShare(latest.share)} of the run`;
	return [figure, make("span", "quiet", ` · ${note}`)];
}

/** @param {TrendData} data */
function modelsOf(data) {
	return [...new Set([...data.steps, ...data.series].map((line) => line.gpu))].sort();
}

/**
 * @param {TrendData} data
 * @param {TrendSeries[]} lines Of the step, or of one kernel and shape.
 * @param {TrendUnit} unit
 */
function chartCard(data, lines, unit) {
	const models = modelsOf(data);
	const scales = chartScales(data, lines);
	const readout = withAttributes(make("p", "readout"), { "aria-live": "polite" });
	const chart = svg("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "group", "aria-label": `Time per ${unit}` }, chartAxes(data, scales));
	const notes = [lines[0].shape, lines[0].communication && "(waits for other ranks)"].filter(Boolean).join(" ");
	const card = make("article", "card", titled(make("h3", "name", lines[0].short_name), lines[0].name), make("code", "name quiet", notes));
	card.classList.toggle("has-regressed", lines.some((line) => line.slower_since !== null));
	for (const line of [...lines].sort((a, b) => models.indexOf(a.gpu) - models.indexOf(b.gpu))) {
		const index = models.indexOf(line.gpu);
		const colour = `model-${index % MODEL_COLOURS}`;
		const drawn = chartLine(line, scales, readout, unit);
		drawn.style.color = `var(--${colour})`;
		drawn.querySelector(".course")?.setAttribute("stroke-dasharray", MODEL_DASHES[index % MODEL_DASHES.length]);
		chart.append(drawn);
		card.append(make("p", "", models.length > 1 && legendItem(colour, `${line.gpu ?? "unknown GPU"}: `), ...lineStatus(data, line, unit)));
	}
	const flagged = lines[0].points.find((point) => point.run === lines[0].slower_since);
	filled(readout, [describePoint(flagged ?? lines[0].points[lines[0].points.length - 1], unit)]);
	card.append(chart, readout);
	return card;
}

/** @param {TrendData} data */
function stepSection(data) {
	const card = chartCard(data, data.steps, "step");
	return withAttributes(make("section", "", make("h2", "", "Time per step"), make("div", "cards", card)), { id: "step" });
}

/** @param {TrendData} data */
function chartsSection(data) {
	const models = modelsOf(data);
	const charts = groupBy(data.series, (line) => `${line.shape} ${line.name}`);
	const search = withAttributes(make("input"), { type: "search", placeholder: "Filter kernels", "aria-label": "Filter kernels" });
	const list = make("div");
	const show = () => {
		const wanted = [...charts].filter(([key]) => key.toLowerCase().includes(search.value.toLowerCase()));
		const cards = make("div", "cards");
		const more = fillInParts(cards, wanted, CHARTS_AT_ONCE, "charts", (shown) => shown.map(([, lines]) => chartCard(data, lines, "launch")));
		list.replaceChildren(cards, wanted.length ? more : make("p", "quiet", "No kernel matches."));
	};
	search.oninput = show;
	show();
	const legend = make(
		"span",
		"legend",
		make("span", "slower", "▲ slower"),
		make("span", "faster", "▼ faster"),
		make("span", "resized", "■ resized"),
		legendItem("noise-fill", "noise between runs"),
	);
	const heading = models.length === 1 && models[0] ? `Time per launch on ${models[0]}` : "Time per launch";
	return make("section", "", make("h2", "", heading), make("div", "toolbar", search, legend), list);
}

/** @param {TrendData} data */
function runsSection(data) {
	const hasLabels = data.runs.some((run) => run.label !== run.started);
	const render = (/** @type {number} */ index) => {
		const { label, started, path, differences } = data.runs[index];
		const slower = [...data.steps, ...data.series].filter((line) => line.points.some((point) => point.run === index && point.step === "slower"));
		const changes = differences.map(({ what, before, after }) =>
			make("div", "", make("span", "quiet", `${what}: `), `${before ?? "–"} → ${after ?? "–"}`),
		);
		return make(
			"tr",
			"",
			hasLabels && make("td", "", label !== started && label),
			make("td", "label", dateText(started)),
			make("td", "", path),
			make("td", "verdict slower", slower.length > 0 && `▲ ${slower.length}`),
			make("td", "changes", ...changes),
		);
	};
	const headings = [...(hasLabels ? ["Label"] : []), "Started", "Path", "Slower", "What differs from the run before, on the same model"];
	const indexes = [...data.runs.keys()].reverse();
	return make("section", "", make("h2", "", "Runs, the latest first"), ...wideTable("runs", headings, { indexes, noun: "runs", render }));
}

/** @param {TrendData} data */
function showTrend(data) {
	document.title = "gpusample trend";
	const labels = shortLabels(data);
	const ends = [labels[0], labels[labels.length - 1]];
	const isSlower = data.series.some((line) => line.verdict === "slower");
	const answer = make(
		"p",
		"answer",
		...data.steps.map((step) => make("span", step.verdict === "slower" ? "slower" : "", `${step.summary} `)),
		make("span", isSlower ? "slower" : "", `${data.series.length} series: ${data.summary}.`),
		data.left_out > 0 && make("span", "quiet", ` ${data.left_out} more lie below --min-share.`),
	);
	const header = make(
		"header",
		"",
		make("h1", "", data.runs.length > 1 ? `${counted(data.runs.length, "run")}, from ${ends.join(" to ")}` : ends[0]),
		filtersNote(data.filters),
		withAttributes(answer, { id: "answer" }),
		warningsBox(data.warnings),
	);
	document.body.append(header, make("main", "", data.steps.length > 0 && stepSection(data), chartsSection(data), runsSection(data)));
}

showTrend(embeddedData());
