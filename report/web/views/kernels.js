// The sortable table of kernels, in which a row opens to its callers, shapes and stalls.

import { byId, heading, limitedList, make, makeButton, refill, titled } from "../common/dom.js";
import { counted, formatCount, formatNumber, formatShare, marked } from "../common/format.js";
import { isTotalEstimated } from "../model/estimate.js";
import { frameLabel } from "../model/names.js";
import { rankStalls, stallLabel } from "../model/stall_mix.js";
import { adviceSection } from "./advice.js";
import { limitsSection } from "./limits.js";
import { callerMetric, callerSection, callersOf } from "./lines.js";
import { stallBar, stallTable } from "./stalls.js";

/** @import { Metric } from "../common/format.js" */
/** @import { Page } from "../main.js" */
/** @import { Kernel, Shape } from "../model/profile.js" */
/** @import { Scope } from "../model/scope.js" */

/**
 * @typedef {object} KernelColumn
 * @property {string} key
 * @property {string} title
 * @property {(scope: Scope, kernel: Kernel) => number | string | null} value What it sorts by; null or 0 where that is unknown.
 * @property {(page: Page, kernel: Kernel) => Node | string} cell
 * @property {(kernel: Kernel) => string | undefined} [lack] What the cell says without a value.
 * @property {boolean} [isFact] The panel shows it too.
 * @property {boolean} [isText] It sorts upwards at first.
 */

/**
 * @param {Metric} metric
 * @param {string} title
 * @returns {KernelColumn}
 */
function metricColumn(metric, title) {
	return {
		key: metric,
		title,
		isFact: true,
		value: (scope, kernel) => scope.sums(metric).values[kernel.index],
		cell: ({ scope }, kernel) => {
			const number = marked(formatNumber(scope.sums(metric).values[kernel.index], metric), isTotalEstimated(scope, kernel, metric));
			return metric === "launches" && kernel.uncountedLaunches && scope.timeNote ? `${number} or more` : number;
		},
	};
}

/**
 * Durations are kept for whole recordings. Of a part, only their sum is known.
 * @param {Scope} scope
 * @param {Kernel} kernel
 * @returns {number | null}
 */
function meanNs(scope, kernel) {
	if (!scope.isFiltered) return kernel.meanNs;
	const [time, launches] = [scope.sums("time"), scope.sums("launches")].map(({ values }) => values[kernel.index]);
	return kernel.allTimed && !scope.timeNote && launches > 0 ? time / launches : null;
}

/**
 * @param {string} title
 * @param {(scope: Scope, kernel: Kernel) => number | null} value
 * @returns {KernelColumn}
 */
function durationColumn(title, value) {
	/** @type {KernelColumn["cell"]} */
	const cell = ({ scope }, kernel) => marked(formatNumber(value(scope, kernel) ?? 0, "time"), isTotalEstimated(scope, kernel, "time"));
	return { key: title.toLowerCase(), title, isFact: true, value, cell };
}

/** @type {(scope: Scope, kernel: Kernel) => Shape[]} */
const shapesOf = (scope, kernel) => (scope.profile.shapes().get(kernel.index) ?? []).filter((shape) => shape.grid[0] > 0 || shape.poolBlocks > 0);

/** @type {KernelColumn[]} */
export const KERNEL_COLUMNS = [
	{
		key: "name",
		title: "Kernel",
		isText: true,
		value: (_, kernel) => kernel.name,
		cell: (page, kernel) => {
			const isOpen = page.state.kernel === String(kernel.index);
			const button = titled(make("button", "opener", kernel.name), kernel.full);
			button.id = `kernel-${kernel.index}`;
			button.setAttribute("aria-expanded", String(isOpen));
			return button;
		},
	},
	metricColumn("samples", "Samples"),
	metricColumn("time", "Time"),
	metricColumn("launches", "Launches"),
	metricColumn("bytes", "Bytes"),
	durationColumn("Mean", meanNs),
	durationColumn("Median", (scope, kernel) => (scope.isFiltered ? null : kernel.medianNs)),
	{ key: "registers", title: "Registers", isFact: true, value: (_, kernel) => kernel.registers, cell: (_, kernel) => String(kernel.registers) },
	{ key: "shapes", title: "Configs", value: (scope, kernel) => shapesOf(scope, kernel).length, cell: ({ scope }, kernel) => formatCount(shapesOf(scope, kernel).length) },
	{
		key: "bound",
		title: "Bound by",
		isText: true,
		// It is of the whole recording, and would pass for that of a part.
		value: (scope, { limits }) => (scope.isFiltered ? null : (limits?.bound ?? null)),
		cell: (_, { limits }) => titled(make("span", "", limits?.bound ?? ""), limits?.text ?? ""),
	},
	{
		key: "stalls",
		title: "Main stall",
		isText: true,
		value: (scope, { index }) => (scope.scale(index) > 0 ? stallLabel(scope.profile, rankStalls(scope.mixes[index])[0]) : null),
		lack: ({ noSamples }) => noSamples && `no samples: ${noSamples.brief}`,
		cell: ({ scope, profile }, { index, scaled }) =>
			make("div", "mix", stallBar(profile, scope.mixes[index], scaled || scope.scale(index) !== 1), stallLabel(profile, rankStalls(scope.mixes[index])[0])),
	},
];

/**
 * @param {Page} page
 * @param {Kernel} kernel
 * @returns {HTMLElement[]}
 */
function shapeSection({ scope, whole }, kernel) {
	const shapes = shapesOf(scope, kernel).sort((a, b) => b.time - a.time || b.launches - a.launches);
	if (shapes.length === 0) return [];
	/** @type {(sizes: number[]) => string} */
	const dimensions = (sizes) => sizes.join("×").replace(/(×1)+$/, "");
	/** @type {(least: number) => string} */
	const poolRange = (least) => (least > 1 ? `${least}–${2 * least - 1}` : "1");
	/** @type {(className: string, cells: string[]) => HTMLElement} */
	const row = (className, cells) => make("div", `shape-row ${className}`, ...cells.map((cell) => make("span", "number", cell)));
	/** @type {(shape: Shape) => HTMLElement} */
	const shapeRow = ({ grid, block, sharedBytes, launches, time, poolBlocks }) =>
		row("", [
			...(poolBlocks ? [poolRange(poolBlocks), "pooled", "–"] : [dimensions(grid), dimensions(block), formatNumber(sharedBytes, "bytes")]),
			marked(formatCount(launches), kernel.estimated.includes("launches")),
			time ? marked(formatNumber(time, "time"), isTotalEstimated(whole, kernel, "time")) : "–",
		]);
	return [
		heading("Launch configurations", scope.isFiltered ? "Of the whole recording." : ""),
		row("quiet", ["grid", "block", "shared", "launches", "time"]),
		limitedList(shapes, 6, "configurations", (shown) => shown.map(shapeRow)),
	];
}

/**
 * @param {Kernel} kernel
 * @returns {HTMLElement[]}
 */
export function noSamplesNotice({ noSamples }) {
	return noSamples ? [make("p", "notice", `This kernel has no lines or stalls, because ${noSamples.cause}.`)] : [];
}

/**
 * @param {Page} page
 * @param {Kernel} kernel
 * @returns {HTMLElement}
 */
function kernelDetail(page, kernel) {
	const { scope, profile } = page;
	const scale = scope.scale(kernel.index);
	const mix = scope.mixes[kernel.index].map((samples) => samples * scale);
	const stalls = scale > 0 && !kernel.communication ? [heading("Samples by stall reason"), stallTable(profile, mix, scale !== 1 || kernel.scaled)] : [];
	const toSource = makeButton("link", () => page.navigate({ tab: "source", line: "", instruction: "" }), "Source and SASS");
	return make(
		"div",
		"kernel-detail",
		nameHeading(kernel),
		make("div", "", ...callerSection(page, kernel, 0)),
		make("div", "", ...shapeSection(page, kernel), ...stalls, ...noSamplesNotice(kernel)),
		make("div", "", ...limitsSection(page, kernel), ...adviceSection(page, kernel), ...(scale > 0 ? [make("p", "note", toSource)] : [])),
	);
}

export class KernelTable {
	/** @param {Page} page */
	constructor(page) {
		this.page = page;
		this.element = byId("kernels");
		this.limit = 100;
	}

	/** @returns {Kernel[]} Those that the filters and the search leave. */
	kernels() {
		const { profile, scope, state } = this.page;
		const query = state.search.trim().toLowerCase();
		return profile.kernels.filter(
			(kernel) =>
				kernel.kind !== "state" &&
				profile.metrics.some((metric) => scope.sums(metric).values[kernel.index] > 0) &&
				[kernel.name, kernel.full].some((name) => name.toLowerCase().includes(query)),
		);
	}

	/**
	 * @param {KernelColumn} column
	 * @param {KernelColumn} sorted
	 * @param {boolean} isReversed
	 * @returns {HTMLElement}
	 */
	header(column, sorted, isReversed) {
		const { navigate, scope } = this.page;
		const title = column.key === "samples" && scope.notIssued ? "Not issued" : column.title;
		const button = makeButton("", () => navigate({ sort: column === sorted && !isReversed ? `-${column.key}` : column.key }), title);
		button.id = `sort-${column.key}`;
		const header = make("th", column.isText ? column.key : "number", button);
		if (column === sorted) header.setAttribute("aria-sort", Boolean(column.isText) === isReversed ? "descending" : "ascending");
		return header;
	}

	/**
	 * @param {Kernel} kernel
	 * @param {KernelColumn[]} columns
	 * @param {boolean} hasCallers
	 * @returns {HTMLElement[]}
	 */
	rows(kernel, columns, hasCallers) {
		const { page } = this;
		const { scope, profile } = page;
		const cells = columns.map((column) => {
			const value = column.value(scope, kernel);
			const cell = make("td", column.isText ? column.key : "number", value ? column.cell(page, kernel) : (column.lack?.(kernel) ?? "–"));
			if (value && (column.key === "samples" || column.key === "time")) {
				const { total } = scope.sums(column.key);
				cell.append(" ", make("span", "percent", marked(formatShare(Number(value), total), isTotalEstimated(scope, kernel, column.key))));
				cell.style.setProperty("--width", `${(100 * Number(value)) / total}%`);
			}
			return cell;
		});
		if (hasCallers) {
			const callers = callersOf(page, kernel);
			const label = `${frameLabel(profile, callers[0].key)}${callers.length > 1 ? ` and ${formatCount(callers.length - 1)} more` : ""}`;
			cells.push(titled(make("td", "caller", label), label));
		}
		const isOpen = page.state.kernel === String(kernel.index);
		const row = make("tr", isOpen ? "kernel-row open" : "kernel-row", ...cells);
		row.addEventListener("click", () => page.navigate({ kernel: isOpen ? "" : String(kernel.index), line: "", instruction: "" }));
		if (!isOpen) return [row];
		const detail = make("td", "", kernelDetail(page, kernel));
		detail.colSpan = cells.length;
		return [row, make("tr", "", detail)];
	}

	show() {
		const { scope, state, profile } = this.page;
		const kernels = this.kernels();
		byId("matched").textContent = state.search.trim() ? counted(kernels.length, "kernel") : "";
		if (kernels.length === 0) {
			refill(this.element, [make("p", "notice", "The filters and the search leave no kernel.")]);
			return;
		}
		const columns = KERNEL_COLUMNS.filter((column) => kernels.some((kernel) => column.value(scope, kernel)));
		const sorted = [state.sort.replace(/^-/, ""), callerMetric(this.page), "time", "samples", "launches"].flatMap((key) => columns.filter((column) => column.key === key))[0] ?? columns[0];
		const isReversed = state.sort === `-${sorted.key}`;
		const values = new Map(kernels.map((kernel) => [kernel, sorted.value(scope, kernel)]));
		kernels.sort((a, b) => {
			const [left, right] = [values.get(a), values.get(b)];
			if (!left || !right) return Number(!left) - Number(!right);
			return (sorted.isText ? String(left).localeCompare(String(right)) : Number(right) - Number(left)) * (isReversed ? -1 : 1);
		});
		const hasCallers = profile.functions.some(({ kind }) => kind === "host" || kind === "python");
		const head = make("tr", "", ...columns.map((column) => this.header(column, sorted, isReversed)), ...(hasCallers ? [make("th", "caller", `Main caller, by ${callerMetric(this.page)}`)] : []));
		const shown = kernels.filter((kernel, place) => place < this.limit || state.kernel === String(kernel.index));
		const more = makeButton("more", () => this.showMore(), `Show more kernels (${formatCount(kernels.length - shown.length)} left)`);
		more.id = "more-kernels";
		more.hidden = shown.length === kernels.length;
		const body = make("tbody", "", ...shown.flatMap((kernel) => this.rows(kernel, columns, hasCallers)));
		refill(this.element, [make("table", "", make("thead", "", head), body), more]);
	}

	/** @param {1 | -1} direction From the open row, if there is one. */
	openNext(direction) {
		const rows = /** @type {HTMLElement[]} */ ([...this.element.querySelectorAll(".kernel-row")]);
		const next = rows[Math.max(0, rows.findIndex((row) => row.classList.contains("open")) + direction) % rows.length];
		if (next && !next.classList.contains("open")) next.click();
	}

	showMore() {
		this.limit *= 4;
		this.show();
	}
}

/**
 * @param {{name: string, full: string}} names
 * @returns {HTMLElement} The full name, which stays folded under the short one if it is long.
 */
export function nameHeading({ name, full }) {
	if (full.length <= 120 || name === full) return make("div", "", make("h2", "", full));
	return make("div", "", make("h2", "", name), make("details", "full-name", make("summary", "", "Full name"), make("code", "", full)));
}
