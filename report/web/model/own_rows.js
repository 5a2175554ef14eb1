// The samples of some GPUs within their kernels, which report/html/page_samples.c wrote. The columns:
//
//   own_groups    place, kernel, number of parts
//   own_keys      the step from the instruction or path before in the group, and the stall
//   own_samples   samples, and those not issued
//
// A part holds a class of rows: one row or, in a large page, all of a path or of a kernel with one stall.

import { remember } from "../common/util.js";
import { NumberReader } from "./columns.js";

/** @import { Rows } from "./code.js" */
/** @import { Profile } from "./profile.js" */

/** As `enum sample_detail`. */
export const DETAIL = { instruction: 0, path: 1, kernel: 2, none: 3 };

/**
 * @param {Rows} rows
 * @param {number} instruction
 * @param {number} stall
 * @returns {number} -1 if there is no such row.
 */
export function findRow(rows, instruction, stall) {
	for (let row = rows.starts[instruction]; row < rows.starts[instruction + 1]; row++) if (rows.stall[row] === stall) return row;
	return -1;
}

/** The rows of the view "waited", in the classes of the page's parts. */
export class RowClasses {
	/** @param {Profile} profile */
	constructor(profile) {
		const { code, head } = profile;
		const { instruction, stall } = code.waited;
		this.profile = profile;
		/** @type {Map<number, number>[]} By kernel, from a key to the number of its class. */
		this.numbers = profile.kernels.map(() => new Map());
		/** @type {number[]} By class, how many rows it has. */
		this.sizes = [];
		/** By row. */
		this.classOf = instruction.map((at, row) => {
			const kernel = code.kernel[at];
			const within = [at - profile.kernels[kernel].first, code.path[at], 0][head.sampleDetail];
			const number = remember(this.numbers[kernel], within * head.stalls.length + stall[row], () => this.sizes.push(0) - 1);
			this.sizes[number]++;
			return number;
		});
	}

	/**
	 * @param {boolean[]} places
	 * @returns {Rows} With the samples of these places. Within a class they keep the proportions of all.
	 */
	rowsOf(places) {
		const { columns, code, head } = this.profile;
		const [groups, keys, counts] = ["groups", "keys", "samples"].map((name) => new NumberReader(columns(`own_${name}`)));
		const [samples, notIssued] = [new Float64Array(this.sizes.length), new Float64Array(this.sizes.length)];
		while (!groups.done) {
			const [place, kernel, length] = [groups.next(), groups.next(), groups.next()];
			for (let left = length, within = 0; left > 0; left--) {
				within += keys.next();
				const [stall, all, some] = [keys.next(), counts.next(), counts.next()];
				const number = places[place] ? this.numbers[kernel].get(within * head.stalls.length + stall) : undefined;
				if (number === undefined) continue;
				samples[number] += all;
				notIssued[number] += some;
			}
		}
		return { ...code.waited, samples: this.spread(samples, code.waited.samples), notIssued: this.spread(notIssued, code.waited.notIssued) };
	}

	/**
	 * @param {Float64Array} totals By class.
	 * @param {Float64Array} weights By row.
	 * @returns {Float64Array} By row.
	 */
	spread(totals, weights) {
		const { classOf } = this;
		const sums = new Float64Array(totals.length);
		weights.forEach((weight, row) => (sums[classOf[row]] += weight));
		return weights.map((weight, row) => weight && totals[classOf[row]] * (weight / sums[classOf[row]]));
	}

	/**
	 * @param {ArrayLike<number>} rows
	 * @returns {boolean} Whether they hold a part of some class, and not all of it.
	 */
	splitsClass(rows) {
		/** @type {Map<number, number>} */
		const counts = new Map();
		for (let i = 0; i < rows.length; i++) counts.set(this.classOf[rows[i]], (counts.get(this.classOf[rows[i]]) ?? 0) + 1);
		return [...counts].some(([number, count]) => count < this.sizes[number]);
	}
}

/**
 * @param {Profile} profile
 * @param {Rows} waited Those of some places.
 * @returns {Rows} With each wait moved to its causes, in the proportions that all places have.
 */
export function causedRowsOf({ code }, waited) {
	const caused = code.caused();
	/** @type {(counts: Float64Array) => Float64Array} */
	const move = (counts) => {
		const moved = new Float64Array(caused.samples.length);
		const kept = Float64Array.from(code.waited.samples);
		for (const { waiter, cause, stall, samples } of code.waits().flat()) {
			const from = findRow(waited, waiter, stall);
			moved[findRow(caused, cause, stall)] += counts[from] * (samples / code.waited.samples[from]);
			kept[from] -= samples;
		}
		kept.forEach((samples, row) => {
			if (samples > 0) moved[findRow(caused, waited.instruction[row], waited.stall[row])] += counts[row] * (samples / code.waited.samples[row]);
		});
		return moved;
	};
	return { ...caused, samples: move(waited.samples), notIssued: move(waited.notIssued) };
}
