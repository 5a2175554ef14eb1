// Search. It reads the data, not the tree, so that it also finds frames that were never drawn.

import { baseName } from "../common/format.js";
import { largestOf, nonZeroIndices, sumOf } from "../common/util.js";
import { areRowsEstimated, sharesAmount } from "./estimate.js";
import { NO_KEY } from "./grouping.js";
import { KEY, keyIndex, keyType, makeKey, namesOf } from "./names.js";

/** @import { Branch, Grouping } from "./grouping.js" */
/** @import { FlameNode, FlameTree } from "./tree.js" */

export class FrameSearch {
	/**
	 * @param {FlameTree} tree
	 * @param {string} query Plain text, not empty.
	 */
	constructor(tree, query) {
		const { functions, kernels, frames, head } = tree.profile;
		this.tree = tree;
		this.query = query.toLowerCase();
		/** By key: 0 not yet looked at, 1 no match, 2 a match. */
		this.verdicts = new Uint8Array(makeKey(0, Math.max(functions.length, kernels.length, frames.length, head.stalls.length)));
		const { scope } = tree;
		/** By frame of the host: whether its file and line match. */
		this.siteHits = this.matchSites();
		this.functionsWithHits = new Set(tree.functionKeys.filter((_, frame) => this.siteHits[frame]));
		/** By share: whether a frame of its stack matches. */
		this.shareHits = this.matchStacks();
		/** By kernel: whether any of its shares has such a frame. */
		this.stackHits = tree.profile.kernelShares.map((shares) => shares.some((share) => this.shareHits[share] && tree.values[share] > 0));
		/** By kernel: the fraction of its samples that it or frames inside it match. */
		this.fractions = kernels.map(({ index }) => {
			if (this.matches(makeKey(KEY.kernel, index))) return 1;
			const rows = tree.isDeep ? this.matchRows(index) : [];
			return rows.length > 0 ? sumOf(rows, (row) => scope.weights[row]) / scope.sampled[index] : 0;
		});
		this.total = this.sum();
		/** @type {FlameNode[]} The matches that step() has found so far, and the one that it gave last. */
		this.found = [];
		this.current = -1;
		this.finder = this.findAll();
	}

	/**
	 * @param {string} path
	 * @param {number} line
	 * @returns {boolean}
	 */
	matchesLine(path, line) {
		const { query } = this;
		// The folder counts only if it is asked for: a project's name in it would match every line.
		const text = `${query.includes("/") ? path : baseName(path)}:${line}`.toLowerCase();
		return /:\d+$/.test(query) ? text.endsWith(query) : text.includes(query);
	}

	/** @returns {Uint8Array} */
	matchSites() {
		const { frames, functions, kernels, head } = this.tree.profile;
		// A plain word means a function if there is one, or "train" would match all of train.py.
		const isName = !/[.:/]/.test(this.query) && [functions, kernels].some((list) => list.some(({ name }) => name.toLowerCase().includes(this.query)));
		const isFile = /[^\d]/.test(this.query) && !isName;
		return Uint8Array.from(frames, ({ file, line, function: index }) => Number(isFile && file >= 0 && functions[index].kind !== "device" && this.matchesLine(head.files[file].path, line)));
	}

	/** @returns {Uint8Array} */
	matchStacks() {
		const { profile, scope } = this.tree;
		const { starts, frames } = scope.stacks;
		const frameHits = Uint8Array.from(profile.frames, (frame, index) => this.siteHits[index] || Number(this.matches(makeKey(KEY.function, frame.function))));
		const hits = new Uint8Array(profile.shares.count);
		for (let share = 0; share < hits.length; share++) {
			const stack = profile.shares.stack[share];
			for (let at = starts[stack]; at < starts[stack + 1] && !hits[share]; at++) hits[share] = frameHits[frames[at]];
		}
		return hits;
	}

	/**
	 * @param {number} kernel
	 * @returns {Int32Array} Its rows that lie in or under a match.
	 */
	matchRows(kernel) {
		const { scope, rowKeyAt, hasStalls } = this.tree;
		const { instruction, stall } = scope.rows;
		let [last, isInMatch] = [-1, false];
		return scope.rowsOf(kernel).filter((row) => {
			// The rows of one instruction differ only in their stall.
			if (instruction[row] !== last) {
				[last, isInMatch] = [instruction[row], false];
				for (let level = 0, key; !isInMatch && (key = rowKeyAt(row, level)) !== NO_KEY; level++) isInMatch = keyType(key) !== KEY.stall && this.matches(key);
			}
			return isInMatch || (hasStalls && this.matches(makeKey(KEY.stall, stall[row])));
		});
	}

	/**
	 * @param {number} key
	 * @returns {boolean}
	 */
	matches(key) {
		if (key === NO_KEY) return false;
		if (keyType(key) === KEY.instruction) return this.tree.profile.code.lowerCaseLabels()[keyIndex(key)].includes(this.query);
		if (!this.verdicts[key]) {
			const { profile } = this.tree;
			const { name, full } = namesOf(profile, key);
			const line = keyType(key) === KEY.line && profile.frames[keyIndex(key)];
			const isMatch = line ? this.matchesLine(profile.head.files[line.file].path, line.line) : [name, full].some((text) => text.toLowerCase().includes(this.query));
			this.verdicts[key] = isMatch ? 2 : 1;
		}
		return this.verdicts[key] === 2;
	}

	/**
	 * @param {Grouping["keyAt"]} keyAt
	 * @param {number} item
	 * @param {number} level
	 * @returns {boolean} Whether any of the item's keys from that level on matches.
	 */
	matchesFrom(keyAt, item, level) {
		const isShare = keyAt === this.tree.shareKeyAt;
		for (let key = keyAt(item, level); key !== NO_KEY; key = keyAt(item, ++level)) {
			if (this.matches(key) || (isShare && keyType(key) === KEY.function && this.siteHits[this.tree.frameAt(item, level)])) return true;
		}
		return false;
	}

	/**
	 * @param {FlameNode} node
	 * @returns {boolean} Whether its name matches or, for a function of the host, one of its lines there.
	 */
	matchesNode(node) {
		const { tree } = this;
		if (this.matches(node.key)) return true;
		if (!this.functionsWithHits.has(node.key)) return false;
		const level = (tree.hostBranch(node)?.level ?? 0) - 1;
		return tree.sharesOf(node)?.some((share) => this.siteHits[tree.frameAt(share, level)]) ?? false;
	}

	/** @returns {Generator<FlameNode, void>} The outermost matches, the widest first. */
	*findAll() {
		const { tree } = this;
		for (const open = [tree.root]; open.length > 0; ) {
			const [node] = open.splice(open.indexOf(largestOf(open, ({ value }) => value) ?? open[0]), 1);
			if (this.matchesNode(node)) yield node;
			else for (const branch of tree.branchesOf(node)) if (this.matchesWithin(node, branch)) open.push(tree.child(node, branch));
		}
	}

	/**
	 * @param {1 | -1} direction
	 * @returns {FlameNode | undefined} The next match or the one before; after the last, the first.
	 */
	step(direction) {
		const wanted = Math.max(0, this.current + direction);
		const next = wanted === this.found.length && this.finder.next().value;
		if (next) this.found.push(next);
		this.current = wanted < this.found.length ? wanted : 0;
		return this.found[this.current];
	}

	/**
	 * @param {FlameNode} node
	 * @param {Branch} branch One of its children.
	 * @returns {boolean} Whether that or anything under it matches.
	 */
	matchesWithin(node, branch) {
		const { tree } = this;
		const { items, keyAt } = tree.groupingOf(node);
		const { code } = tree.profile;
		const isOfShares = keyAt === tree.shareKeyAt;
		for (let i = branch.from; i < branch.to; i++) {
			const item = items[i];
			const isInKernel = isOfShares && !tree.inverted && this.fractions[tree.profile.shares.kernel[item]] > 0;
			if (!isOfShares && tree.rowsFirst && this.stackHits[item < tree.rowCount ? code.kernel[tree.scope.rows.instruction[item]] : item - tree.rowCount]) return true;
			const isWorthALook = !isOfShares || this.shareHits[item] || branch.level === 1;
			if (isInKernel || (isWorthALook && this.matchesFrom(keyAt, item, branch.level - 1))) return true;
		}
		return false;
	}

	/** @returns {{value: number, estimated: boolean}} All that lies under a match, counted once. */
	sum() {
		const { scope, values, metric, profile } = this.tree;
		const { fractions, shareHits } = this;
		const whole = nonZeroIndices(values).filter((share) => shareHits[share] || fractions[profile.shares.kernel[share]] === 1);
		const byStack = whole.some((share) => fractions[profile.shares.kernel[share]] < 1);
		const amount = sharesAmount(scope, whole, metric, byStack);
		let { value, estimated } = amount;
		fractions.forEach((fraction, kernel) => {
			const inside = fraction * (scope.sums(metric).values[kernel] - amount.sums.values[kernel]);
			if (fraction === 1 || inside <= 0) return;
			value += inside;
			// Over all of a kernel's callers, the counts inside it add up to the measured ones.
			estimated ||= metric === "time" || amount.sums.shares[kernel] > 0 || areRowsEstimated(scope, this.matchRows(kernel));
		});
		return { value, estimated };
	}
}
