// Search. It reads the data, not the tree, so that it also finds frames that were never drawn.
"use strict";

class FrameSearch {
	/**
	 * @param {Profile} profile
	 * @param {string} query Plain text, not empty.
	 */
	constructor(profile, query) {
		this.profile = profile;
		this.query = query.toLowerCase();
		this.frameHits = profile.frames.map((frame) => this.matches(frame));
		this.kernelHits = profile.kernels.map((kernel) => this.matches(kernel));
		this.stallHits = profile.stalls.map(({ name }) => this.contains(name));
		this.lineHits = profile.frames.map((_, index) => {
			const frame = locatedFrame(profile, index);
			return frame?.kind === "device" && this.matchesLine(frame);
		});
		/** The fraction of each kernel's samples that frames inside it match. */
		this.insideFractions = profile.kernels.map(({ instructions, samples }) =>
			samples > 0 ? this.matchedSamples(instructions, 1) / samples : 0,
		);
	}

	/**
	 * @param {string} text
	 * @returns {boolean}
	 */
	contains(text) {
		return text.toLowerCase().includes(this.query);
	}

	/**
	 * @param {{name: string, full: string}} named
	 * @returns {boolean}
	 */
	matches({ name, full }) {
		return this.contains(name) || this.contains(full);
	}

	/**
	 * Leaves the folder out: a project's name in it would match every line.
	 * @param {Frame} frame
	 * @returns {boolean}
	 */
	matchesLine(frame) {
		return this.contains(lineLabels(this.profile, frame).name);
	}

	/**
	 * @param {FlameNode} node
	 * @returns {boolean}
	 */
	matchesNode(node) {
		if (node.kind === "root") return false;
		return node.kind === "line" ? this.contains(node.name) : this.matches(node);
	}

	/**
	 * @param {Instruction[]} instructions
	 * @param {number} level The first of their functions to look at.
	 * @returns {number} The samples with a match in a function, line, instruction or stall reason.
	 */
	matchedSamples(instructions, level) {
		return sumOf(instructions, (instruction) => {
			const whole =
				instruction.frames.some((frame, index) => index >= level && this.frameHits[frame]) ||
				this.lineHits[instruction.frames.at(-1) ?? -1] ||
				this.contains(instructionLabel(instruction));
			return sumOf(instruction.stalls, ([stall, count]) => (whole || this.stallHits[stall] ? count : 0));
		});
	}

	/**
	 * @param {Share} share
	 * @param {number} from The first frame of its stack to look at.
	 * @returns {boolean} Whether its stack or its kernel matches.
	 */
	matchesShare(share, from) {
		const stack = this.profile.stacks[share.stack];
		return this.kernelHits[share.kernel] || stack.some((frame, index) => index >= from && this.frameHits[frame]);
	}

	/**
	 * @param {FlameNode} node
	 * @returns {boolean} Whether the node or anything under it matches.
	 */
	matchesWithin(node) {
		if (this.matchesNode(node)) return true;
		if (node.kind === "stall") return false;
		if (node.kind === "instruction") return node.instructions[0].stalls.some(([stall]) => this.stallHits[stall]);
		if (isInsideKernel(node)) return this.matchedSamples(node.instructions, node.level + 1) > 0;
		return node.shares.some(
			(share) =>
				measureOf(share, node.metric)[0] > 0 &&
				(this.matchesShare(share, node.depth) ||
					(node.metric === "samples" && this.insideFractions[share.kernel] > 0)),
		);
	}

	/**
	 * @param {Metric} metric
	 * @returns {{value: number, estimated: boolean}} All that lies under a match, counted once.
	 */
	total(metric) {
		const groups = groupBy(this.profile.shares, (share) => this.matchesShare(share, 0));
		const whole = groups.get(true) ?? [];
		let { value, estimated } = sharesAmount(this.profile, whole, metric);
		if (metric !== "samples") return { value, estimated };

		const partlyMatched = new Set(whole.map((share) => share.kernel));
		for (const share of groups.get(false) ?? []) {
			const inside = this.insideFractions[share.kernel] * measureOf(share, metric)[0];
			value += inside;
			// Over all of a kernel's callers, the counts inside it add up to the measured ones.
			estimated ||= inside > 0 && partlyMatched.has(share.kernel);
		}
		return { value, estimated };
	}
}
