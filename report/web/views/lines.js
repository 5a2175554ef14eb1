// Sums by source line, and the lists of lines that the panel and the tables show.

import { heading, limitedList, make, makeButton, titled } from "../common/dom.js";
import { METRICS, formatShare, formatValue, marked } from "../common/format.js";
import { groupBy, remember, sumOf } from "../common/util.js";
import { INSTRUCTION_FLAGS } from "../model/code.js";
import { sharesAmount } from "../model/estimate.js";
import { KEY, frameLabel, makeKey, namesOf } from "../model/names.js";
import { rankStalls, stallLabel } from "../model/stall_mix.js";
import { stallBar } from "./stalls.js";

/** @import { Metric } from "../common/format.js" */
/** @import { Page } from "../main.js" */
/** @import { Kernel, Profile, SourceFile } from "../model/profile.js" */
/** @import { KernelSums, Scope } from "../model/scope.js" */
/** @import { StallMix } from "../model/stall_mix.js" */

export const CONTEXT_LINES = 2;

/**
 * @typedef {object} HotLine
 * @property {number} site The frame that stands for the line, or -1.
 * @property {number} value
 * @property {boolean} estimated
 * @property {StallMix} mix
 * @property {number} row Its heaviest, for a line of GPU code.
 */

/** @typedef {{key: number, value: number, shares: Int32Array}} ShareGroup */

/** @type {Map<SourceFile, string[]>} */
const SPLIT_SOURCES = new Map();

/**
 * @param {SourceFile} file
 * @returns {string[]} Empty if the text is missing.
 */
export function sourceLines(file) {
	return remember(SPLIT_SOURCES, file, () => (file.text ? file.text.replace(/\r?\n$/, "").split(/\r?\n/) : []));
}

/**
 * @param {Profile} profile
 * @param {number} frame
 * @returns {string} Its line of source, or "".
 */
export function sourceText(profile, frame) {
	const { file, line, site } = profile.frames[frame];
	return site < 0 ? "" : (sourceLines(profile.head.files[file])[line - 1]?.trim() ?? "");
}

/**
 * @param {SourceFile} file
 * @returns {HTMLElement[]} What is wrong with its text.
 */
export function fileNotices(file) {
	if (file.text === null) return [make("p", "notice", "The text of this file is not in the recording; only line numbers are shown.")];
	return file.changed ? [make("p", "notice", "This file has changed since it was compiled, so its text may not match the numbers.")] : [];
}

/**
 * @param {Profile} profile
 * @param {number} instruction One without a line.
 * @param {string} subject
 * @returns {string} Why, and the remedy.
 */
export function lackOfLines(profile, instruction, subject) {
	if (profile.code.flags[instruction] & INSTRUCTION_FLAGS.lacksCubin) return `There is no source or SASS for ${subject}, because the recording lacks its cubin.`;
	return `There is no line info for ${subject}. Build it with nvcc -lineinfo.`;
}

/**
 * @param {Scope} scope
 * @param {KernelSums} samples Of the shares that the rows are seen under.
 * @param {Int32Array} rows
 * @param {boolean} byCaller Library code and routines count for the lines that call them, as in annotate; otherwise the innermost line stands, as in the graph.
 * @returns {HotLine[]} The hottest first. Code without a line is summed by function or, if no code has one, by instruction.
 */
export function deviceLines(scope, samples, rows, byCaller) {
	const { head, code, kernels } = scope.profile;
	const scales = kernels.map(({ index }) => scope.scale(index, samples));
	/** @type {(instruction: number) => number} */
	const siteOf = (instruction) => (byCaller ? scope.ownSiteOf(instruction) : scope.siteOf(instruction));
	const hasLines = rows.some((row) => siteOf(scope.rows.instruction[row]) >= 0);
	/** @type {(row: number, site?: number) => number} */
	const keyOf = (row, site = siteOf(scope.rows.instruction[row])) => (site >= 0 ? site : ~(hasLines ? scope.innermostOf(scope.rows.instruction[row]).function : scope.rows.instruction[row]));
	/** @type {Map<number, HotLine>} */
	const lines = new Map();
	/** @type {(row: number, site: number, part: number, isGuess: boolean) => void} */
	const add = (row, site, part, isGuess) => {
		const instruction = scope.rows.instruction[row];
		const scale = scales[code.kernel[instruction]];
		const key = keyOf(row, site);
		let line = lines.get(key);
		if (!line) lines.set(key, (line = { site, value: 0, estimated: false, mix: new Float64Array(head.stalls.length), row }));
		line.value += scope.weights[row] * scale * part;
		line.mix[scope.rows.stall[row]] += scope.weights[row] * scale * part;
		line.estimated ||= isGuess || scale !== 1 || scope.isEstimated(instruction);
		if (scope.weights[row] > scope.weights[line.row]) line.row = row;
	};
	for (const row of rows) {
		const instruction = scope.rows.instruction[row];
		const routine = byCaller && scope.routineOf(instruction);
		if (routine) {
			const { first } = kernels[code.kernel[instruction]];
			const sum = sumOf(routine.calls, (call) => call.weight);
			for (const call of routine.calls) add(row, siteOf(first + call.instruction), call.weight / sum, routine.shared || scope.isCoarse);
		} else {
			add(row, siteOf(instruction), 1, false);
		}
	}
	for (const [key, own] of scope.isCoarse ? groupBy(rows, (row) => keyOf(row)) : []) {
		const line = lines.get(key);
		if (line) line.estimated ||= scope.borrowsProportions(own);
	}
	return [...lines.values()].filter((line) => line.value > 0).sort((a, b) => b.value - a.value);
}

/**
 * @param {Page} page
 * @param {HotLine[]} lines Of GPU code.
 * @returns {HTMLElement} Each leads to the source view.
 */
export function deviceLineList(page, lines) {
	const { profile, scope } = page;
	const total = sumOf(lines, (line) => line.value);
	const hasLines = lines.some(({ site }) => site >= 0);
	/** @type {(line: HotLine) => HTMLElement} */
	const row = ({ site, value, estimated, mix, row: heaviest }) => {
		const instruction = scope.rows.instruction[heaviest];
		const state = { kernel: String(profile.code.kernel[instruction]), line: site < 0 ? "" : String(site), instruction: site < 0 ? String(instruction) : "" };
		const { name, full } = namesOf(profile, site >= 0 ? makeKey(KEY.line, site) : hasLines ? makeKey(KEY.function, scope.innermostOf(instruction).function) : makeKey(KEY.instruction, instruction));
		const text = site >= 0 ? sourceText(profile, site) : hasLines ? "(no line)" : stallLabel(profile, rankStalls(mix)[0]);
		return makeButton(
			"line-row",
			() => page.navigate({ tab: "source", ...state }),
			make("span", "number count", marked(formatShare(value, total), estimated)),
			stallBar(profile, mix, estimated, lines[0].value),
			make("span", "text wraps", titled(make("span", "where", name), full), " ", titled(make("code", "", text), text)),
		);
	};
	return limitedList(lines, 8, "lines", (shown) => shown.map(row));
}

/**
 * @param {Scope} scope
 * @param {Metric} metric
 * @param {Int32Array} shares
 * @param {Int32Array} keys For each of them.
 * @returns {ShareGroup[]} The heaviest first.
 */
export function groupShares(scope, metric, shares, keys) {
	const { values } = scope.amountsOf(metric);
	/** @type {Map<number, {value: number, runs: Int32Array[], count: number}>} */
	const groups = new Map();
	// Shares are in the order of their stacks, so equal keys come in long runs.
	for (let from = 0, to = 0; from < shares.length; from = to) {
		let value = 0;
		while (to < shares.length && keys[to] === keys[from]) value += values[shares[to++]];
		const group = remember(groups, keys[from], () => ({ value: 0, runs: [], count: 0 }));
		group.value += value;
		group.count += to - from;
		group.runs.push(shares.subarray(from, to));
	}
	const joined = [...groups].map(([key, { value, runs, count }]) => {
		if (groups.size === 1) return { key, value, shares };
		const all = new Int32Array(count);
		let at = 0;
		for (const run of runs) {
			all.set(run, at);
			at += run.length;
		}
		return { key, value, shares: all };
	});
	return joined.sort((a, b) => b.value - a.value);
}

/**
 * @param {Profile} profile
 * @param {number} frame One whose line is known.
 * @param {number} context How many lines to show on each side.
 * @returns {HTMLElement[]} Nothing without the file's text.
 */
function excerpt(profile, frame, context) {
	const { file, line } = profile.frames[frame];
	const first = Math.max(1, line - context);
	const texts = sourceLines(profile.head.files[file]).slice(first - 1, line + context);
	// There is little room, so the indentation that all lines share goes.
	const indent = Math.min(...texts.map((text) => text.search(/\S/)).filter((width) => width >= 0));
	const rows = texts.map((text, i) => make("div", first + i === line ? "hot" : "", make("span", "number line-number", String(first + i)), make("code", "", text.slice(indent))));
	return rows.length > 0 ? [make("div", "excerpt", ...rows)] : [];
}

/**
 * @param {Scope} scope
 * @param {Metric} metric
 * @param {ShareGroup[]} sites With frames for keys, or -1.
 * @param {(site: ShareGroup) => Node | string} labelOf
 * @param {number} context
 * @param {{fraction: number, estimated: boolean}} [part] What counts of each, if not all.
 * @returns {HTMLElement} Host call sites, each with its share and its source.
 */
export function callSiteList(scope, metric, sites, labelOf, context, part = { fraction: 1, estimated: false }) {
	const { profile } = scope;
	const total = sumOf(sites, (site) => site.value);
	const noticed = new Set();
	return limitedList(sites, 4, "call sites", (shown) => {
		return shown.map((site) => {
			const estimated = part.estimated || sharesAmount(scope, site.shares, metric).estimated || (part.fraction < 1 && sites.length > 1);
			const amount = `${marked(formatShare(site.value, total), estimated && sites.length > 1)}, ${marked(formatValue(site.value * part.fraction, metric), estimated)}`;
			const view = make("div", "call-site", make("p", "", labelOf(site), " ", make("span", "quiet count", amount)));
			if (site.key < 0 || profile.frames[site.key].site < 0) return view;
			const file = profile.head.files[profile.frames[site.key].file];
			if (!noticed.has(file) && (context > 1 || file.changed)) view.append(...fileNotices(file));
			noticed.add(file);
			view.append(...excerpt(profile, site.key, context));
			return view;
		});
	});
}

/**
 * @param {Page} page
 * @returns {Metric} That by which the view at hand weighs a kernel's callers. The source view is of samples.
 */
export function callerMetric({ profile, state }) {
	if (state.tab === "source") return "samples";
	const metrics = /** @type {Metric[]} */ ([state.metric, "time", "samples", "launches"]);
	return metrics.find((metric) => METRICS[metric].ofKernels && profile.metrics.includes(metric)) ?? state.metric;
}

/**
 * @param {Page} page
 * @param {Kernel} kernel
 * @returns {ShareGroup[]} With frames for keys.
 */
export function callersOf(page, kernel) {
	const { scope, profile } = page;
	const metric = scope.metricFor(kernel, callerMetric(page));
	const shares = scope.sharesOf(kernel.index, metric);
	return groupShares(scope, metric, shares, shares.map((share) => profile.callerOf(share)));
}

/**
 * @param {Page} page
 * @param {Kernel} kernel
 * @param {number} context
 * @returns {HTMLElement[]} Each leads to the flame graph.
 */
export function callerSection(page, kernel, context) {
	const { scope, profile } = page;
	const metric = scope.metricFor(kernel, callerMetric(page));
	/** @type {Parameters<typeof callSiteList>[3]} */
	const link = ({ key, shares }) => makeButton("link", () => page.showInGraph(kernel, metric, shares), frameLabel(profile, key));
	return [heading("Launched from"), callSiteList(scope, metric, callersOf(page, kernel), link, context)];
}
