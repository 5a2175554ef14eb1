// The page of gpusample diff. Its data is that of --json, with the frames of the flame graph.

import { embeddedData, make, titled, withAttributes } from "../common/dom.js";
import { counted, formatCount, formatShare } from "../common/format.js";
import { DiffFlame } from "./diff_flame.js";
import { stepSection } from "./diff_step.js";
import { changeText, dateText, filtersNote, tableOf, valueText, warningsBox, wideTable } from "./parts.js";

/** @import { Content } from "../common/dom.js" */
/** @import { DiffFrame } from "./diff_flame.js" */
/** @import { DiffStep } from "./diff_step.js" */
/** @import { CompareWarning, Difference } from "./parts.js" */

/**
 * @typedef {{name: string, change: number, before: number, after: number, source?: string | null}} DiffShift
 *
 * @typedef {object} DiffRow
 * @property {string} name
 * @property {string} short_name
 * @property {string | null} gpu
 * @property {string} shape
 * @property {string} shape_before
 * @property {number | null} before
 * @property {number | null} after
 * @property {number | null} change
 * @property {number | null} noise
 * @property {boolean} significant
 * @property {string} verdict
 * @property {number} share_before
 * @property {number} share_after
 * @property {number | null} launches_before
 * @property {number | null} launches_after
 * @property {number | null} registers_before
 * @property {number | null} registers_after
 * @property {boolean} has_uncounted_launches_before
 * @property {boolean} has_uncounted_launches_after
 * @property {boolean} estimated_before
 * @property {boolean} estimated_after
 * @property {boolean} communication
 * @property {boolean} outliers_capped
 * @property {DiffShift[]} lines
 * @property {DiffShift[]} stalls
 *
 * @typedef {object} DiffData
 * @property {{path: string, label: string, started: string}[]} runs
 * @property {string} filters
 * @property {Difference[]} differences
 * @property {string} metric
 * @property {string} unit
 * @property {string} summary
 * @property {string} headline
 * @property {{outcome: string, reason: string} | null} gate
 * @property {CompareWarning[]} warnings
 * @property {number} left_out
 * @property {DiffStep | null} step
 * @property {DiffRow[]} rows
 * @property {DiffFrame[]} nodes
 * @property {{first: number, lines: {name: string, share: number[], change: number}[]}[]} kernels
 */

const ROWS_OPENED = 3;
const VERDICT_MEANINGS = new Map([
	["same", "The change is within the noise."],
	["unclear", "The noise could hide a large change. With samples alone: they and their share did not both move one way."],
	["too few", "There are too few launches or samples to tell change from noise."],
	["resized", "Its launches have other numbers of threads, and so may do other work."],
	["new", "Only the run after has it."],
	["gone", "Only the run before has it."],
]);

/**
 * @param {number | null} count
 * @param {boolean} hasUncounted
 */
function launchesText(count, hasUncounted) {
	return count === null ? "–" : `${formatCount(count)}${hasUncounted ? "+" : ""}`;
}

/**
 * The change as a dot, with its noise on both sides. The scale is logarithmic.
 * @param {DiffRow} row
 * @param {number} reach The logarithm at either edge.
 */
function intervalBar({ change, noise }, reach) {
	if (change === null) return null;
	const at = (/** @type {number} */ log) => 50 + 46 * Math.max(-1, Math.min(1, log / reach));
	const middle = Math.log1p(change);
	const margin = Math.log1p(noise ?? 0);
	const [line, dot] = [make("span"), make("span", "dot")];
	line.style.left = `${at(middle - margin)}%`;
	line.style.right = `${100 - at(middle + margin)}%`;
	dot.style.left = `${at(middle)}%`;
	return withAttributes(make("span", "interval", line, dot), { "aria-hidden": "true" });
}

/**
 * @param {DiffRow} row
 * @returns {HTMLElement[]}
 */
function shiftRows(row) {
	/** @type {(kind: string, figures: string, ...rest: Content[]) => HTMLElement} */
	const line = (kind, figures, ...rest) =>
		make("tr", "", make("td", "label quiet", kind), make("td", "number", figures), make("td", "", ...rest));
	/** @type {(kind: string, shifts: DiffShift[]) => HTMLElement[]} */
	const list = (kind, shifts) =>
		shifts.map(({ name, change, before, after, source }) =>
			line(kind, `${changeText(change)} of the kernel: ${formatShare(before)} → ${formatShare(after)}`, make("code", "", `${name} `), make("code", "quiet", source ?? null)),
		);
	const rows = [...list("line", row.lines), ...list("stall", row.stalls)];
	if (row.registers_before && row.registers_after && row.registers_before !== row.registers_after)
		rows.push(line("registers", `${row.registers_before} → ${row.registers_after}`));
	return rows;
}

/**
 * @param {DiffRow} row
 * @param {{showsGpu: boolean, mayOpen: boolean}} options
 */
function kernelCell(row, { showsGpu, mayOpen }) {
	const shown = row.short_name;
	const reshaped = row.shape_before && row.shape_before !== row.shape;
	const notes = [
		reshaped ? `${row.shape_before} → ${row.shape}` : row.shape,
		showsGpu && row.gpu && `on ${row.gpu}`,
		row.outliers_capped && "(outliers capped)",
		row.communication && "(waits for other ranks)",
	];
	const title = [make("span", "name", `${shown} `), make("code", "quiet", notes.filter(Boolean).join(" "))];
	const shifts = shiftRows(row);
	if (!shifts.length && shown === row.name) return make("td", "grow", ...title);
	const details = make(
		"details",
		"",
		make("summary", "", ...title),
		shown !== row.name && make("p", "name quiet", row.name),
		shifts.length > 0 && make("table", "shifts", make("tbody", "", ...shifts)),
	);
	details.open = mayOpen && shifts.length > 0;
	return make("td", "grow", details);
}

/** @param {DiffData} data */
function kernelTable(data) {
	const hasLaunches = data.unit !== "samples";
	const showsGpu = new Set(data.rows.map((row) => row.gpu)).size > 1;
	const reach = data.rows.reduce(
		(most, row) => Math.max(most, row.significant ? Math.abs(Math.log1p(row.change ?? 0)) + Math.log1p(row.noise ?? 0) : 0),
		Math.log(1.25),
	);
	const number = (/** @type {string} */ text) => make("td", "number", text);
	const render = (/** @type {number} */ index) => {
		const row = data.rows[index];
		const kind = row.verdict.replace(" ", "-");
		const launches = [
			launchesText(row.launches_before, row.has_uncounted_launches_before),
			launchesText(row.launches_after, row.has_uncounted_launches_after),
		];
		return make(
			"tr",
			"",
			titled(make("td", `verdict ${kind}`, row.verdict), VERDICT_MEANINGS.get(row.verdict) ?? "The change is beyond the noise."),
			make("td", `number verdict ${kind}`, row.change === null ? "–" : changeText(row.change)),
			number(row.noise === null ? "–" : `±${formatCount(Math.round(100 * row.noise))}%`),
			make("td", kind, intervalBar(row, reach)),
			number(valueText(data, row, "before")),
			number(valueText(data, row, "after")),
			number([row.share_before, row.share_after].map((share) => formatShare(share)).join(" → ")),
			hasLaunches && number(launches.join(" → ")),
			kernelCell(row, { showsGpu, mayOpen: index < ROWS_OPENED && data.kernels[index].first === index }),
		);
	};
	const headings = ["Verdict", ">Change", ">Noise", "", ">Before", ">After", ">Share", ...(hasLaunches ? [">Launches"] : []), "Kernel"];
	const heading = data.metric === "time" ? "Time per launch" : data.unit.replace("samples", "Samples");
	return make(
		"section",
		"",
		make("h2", "", heading),
		data.step && make("p", "quiet", data.summary),
		...wideTable("kernels", headings, { indexes: [...data.rows.keys()], noun: "rows", render }),
		data.left_out > 0 && make("p", "quiet", `${counted(data.left_out, "row")} below --min-share.`),
	);
}

/** @param {Difference[]} differences */
function differencesSection(differences) {
	if (!differences.length)
		return make("p", "quiet", "Nothing that was recorded of the GPU, driver, libraries and settings differs.");
	const rows = differences.map(({ what, before, after }) =>
		make("tr", "", make("td", "label", what), make("td", "", before ?? "–"), make("td", "", after ?? "–")),
	);
	return make("section", "", make("h2", "", "What differs between the runs"), tableOf("differences", ["", "Before", "After"], rows));
}

/** @param {DiffData} data */
function showDiff(data) {
	const byLabel = data.runs[0].label !== data.runs[1].label;
	const title = data.runs.map((run) => (byLabel && run.label) || run.path).join(" → ");
	const origins = data.runs.map((run) => [run.label && byLabel ? run.path : run.label, dateText(run.started)].filter(Boolean).join(", "));
	document.title = `${title} – gpusample diff`;
	const answer = make("p", "answer", data.step ? data.headline : `${data.headline} ${data.summary}`.trim());
	const header = make(
		"header",
		"",
		make("h1", "", title),
		make("p", "quiet", origins.join(" → ")),
		filtersNote(data.filters),
		withAttributes(answer, { id: "answer" }),
		data.gate && withAttributes(make("p", "", make("span", `verdict ${data.gate.outcome}`, `Gate ${data.gate.outcome}: `), `${data.gate.reason}.`), { id: "gate" }),
		warningsBox(data.warnings),
	);
	document.body.append(
		header,
		make("main", "", differencesSection(data.differences), data.step && stepSection(data.step), kernelTable(data), data.nodes.length > 0 && new DiffFlame(data).element),
	);
}

showDiff(embeddedData());
