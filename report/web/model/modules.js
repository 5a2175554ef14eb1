// The tree of a PyTorch model's modules, summed under the page's filters. Its form, and where each
// stack is charged, come from report/analysis/label_tree.c in these columns:
//
//   module_links    twice, for the merged tree and the full one: a count, and for each module its
//                   parent + 1, its merged module + 1, and whether it is a rest such as [outside modules]
//   module_names    name and class
//   stack_modules   4 * module + pass: 0 forward, 1 backward, 2 recomputed

import { groupBy, largestOf, nonZeroIndices } from "../common/util.js";
import { NumberReader, decodeText } from "./columns.js";
import { isTotalEstimated } from "./estimate.js";

/** @import { Metric } from "../common/format.js" */
/** @import { Amount } from "./estimate.js" */
/** @import { NamedFunction, Profile } from "./profile.js" */
/** @import { Scope } from "./scope.js" */

/**
 * @typedef {object} Module
 * @property {number} index In its own tree.
 * @property {string} name
 * @property {string} className
 * @property {Module | null} parent
 * @property {Module | null} merged It and its siblings in other layers; null in the merged tree.
 * @property {boolean} isRest
 */

/** @typedef {Record<"all" | "forward" | "backward" | "recomputed", Amount>} PassAmounts */

/**
 * @typedef {object} ModuleRow
 * @property {Module} module
 * @property {Amount} own
 * @property {PassAmounts} total
 * @property {ModuleRow[]} children Those with a total, the largest first.
 * @property {ModuleRow} largest Of a merged row, its largest member; else itself.
 * @property {number} count How many it merges.
 * @property {number} timesSiblings 0 unless it is slow.
 */

/** When a layer counts as slow, as in label_tree.c. */
const SLOW = { siblings: 3, ratio: 1.5, share: 0.01, deviations: 3 };
const PASSES = /** @type {const} */ (["all", "forward", "backward", "recomputed"]);

/** @type {() => Amount} */
const noAmount = () => ({ value: 0, variance: 0, estimated: false });

/** @type {(sum: Amount, part: Amount) => void} */
function add(sum, { value, variance, estimated }) {
	sum.value += value;
	sum.variance += variance;
	sum.estimated ||= estimated && value > 0;
}

/**
 * @param {Module} module
 * @returns {ModuleRow}
 */
function emptyRow(module) {
	const total = { all: noAmount(), forward: noAmount(), backward: noAmount(), recomputed: noAmount() };
	const row = /** @type {ModuleRow} */ ({ module, own: noAmount(), total, count: 1, timesSiblings: 0 });
	return Object.assign(row, { children: [], largest: row });
}

/**
 * @param {ModuleRow[]} rows By index.
 * @returns {ModuleRow[]} The topmost.
 */
function link(rows) {
	/** @type {ModuleRow[]} */
	const top = [];
	const sorted = rows.filter((row) => row.total.all.value > 0).sort((a, b) => Number(a.module.isRest) - Number(b.module.isRest) || b.total.all.value - a.total.all.value);
	for (const row of sorted) (row.module.parent ? rows[row.module.parent.index].children : top).push(row);
	return top;
}

/**
 * @param {ModuleRow[]} siblings
 * @param {number} whole
 */
function markSlow(siblings, whole) {
	const typical = siblings.map((row) => row.total.all.value).sort((a, b) => a - b)[(siblings.length - 1) >> 1];
	for (const row of siblings.length >= SLOW.siblings ? siblings : []) {
		const { value, variance } = row.total.all;
		const excess = value - typical;
		if (value >= SLOW.ratio * typical && excess >= SLOW.share * whole && excess > SLOW.deviations * Math.sqrt(variance)) row.timesSiblings = value / typical;
	}
}

/**
 * @param {NamedFunction} frame
 * @param {Module} module One of the full tree.
 * @returns {boolean}
 */
export function isFrameOf({ kind, name, module: root }, module) {
	return kind === "module" && (module.parent ? name.startsWith(`${module.name} (`) : name === root);
}

/**
 * @param {Module | null} module
 * @returns {Module[]} It and those above it.
 */
export function lineageOf(module) {
	return module ? [module, ...lineageOf(module.parent)] : [];
}

export class ModuleTree {
	/** @param {Profile} profile */
	constructor(profile) {
		this.profile = profile;
		const links = new NumberReader(profile.columns("module_links"));
		const names = decodeText(profile.columns("module_names")).split("\0").values();
		/** @type {(merged: Module[]) => Module[]} */
		const read = (merged) => {
			/** @type {Module[]} */
			const modules = [];
			for (let index = 0, count = links.done ? 0 : links.next(); index < count; index++) {
				const [name, className] = [names.next().value ?? "", names.next().value ?? ""];
				modules.push({ index, name, className, parent: modules[links.next() - 1] ?? null, merged: merged[links.next() - 1] ?? null, isRest: links.next() > 0 });
			}
			return modules;
		};
		this.merged = read([]);
		this.modules = read(this.merged);
		const codes = new NumberReader(profile.columns("stack_modules"));
		/** By stack. */
		this.codes = Int32Array.from({ length: this.modules.length ? profile.callers.length : 0 }, () => codes.next());
	}

	/**
	 * @param {number} share
	 * @returns {Module}
	 */
	moduleOf(share) {
		return this.modules[this.codes[this.profile.shares.stack[share]] >> 2];
	}

	/**
	 * @param {Scope} scope
	 * @param {Metric} metric
	 * @returns {ModuleRow[]} By index, and not yet linked.
	 */
	sumShares(scope, metric) {
		const { kernels, shares, amounts } = this.profile;
		const rows = this.modules.map(emptyRow);
		const { values, variances, estimated } = scope.amountsOf(metric);
		const whole = amounts.get(metric);
		const isRough = kernels.map((kernel) => isTotalEstimated(scope, kernel, metric));
		for (const share of nonZeroIndices(values)) {
			const code = this.codes[shares.stack[share]];
			const { own, total } = rows[code >> 2];
			// Parts by time have no variance. That of a count of stacks grows with the count.
			const variance = scope.range && whole ? (whole.variances[share] * values[share]) / whole.values[share] : variances[share];
			const amount = { value: values[share], variance, estimated: estimated[share] > 0 || isRough[shares.kernel[share]] };
			for (const sum of [own, total.all, code & 3 ? total.backward : total.forward]) add(sum, amount);
			if (code & 2) add(total.recomputed, amount);
		}
		for (const { module, total } of rows.toReversed()) {
			if (module.parent) for (const pass of PASSES) add(rows[module.parent.index].total[pass], total[pass]);
		}
		return rows;
	}

	/**
	 * @param {Scope} scope
	 * @param {Metric} metric
	 * @returns {{apart: ModuleRow[], merged: ModuleRow[]}} The topmost rows of both trees.
	 */
	sum(scope, metric) {
		const rows = this.sumShares(scope, metric);
		const merged = this.merged.map(emptyRow);
		const used = rows.filter((row) => row.total.all.value > 0);
		for (const [index, siblings] of groupBy(used, (row) => row.module.merged?.index ?? 0)) {
			markSlow(siblings, scope.sums(metric).total);
			const sum = Object.assign(merged[index], { count: siblings.length, largest: largestOf(siblings, (row) => row.total.all.value) });
			for (const { own, total } of siblings) {
				add(sum.own, own);
				for (const pass of PASSES) add(sum.total[pass], total[pass]);
			}
		}
		return { apart: link(rows), merged: link(merged) };
	}
}
