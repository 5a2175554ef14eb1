// Mixes of stall reasons: summing and drawing them.
"use strict";

/** @typedef {Map<number, number>} StallMix Samples by stall index. */

/** The one reason that is not a stall. */
const ISSUING = "selected";

/** How many `--stall-N` colours the style sheet has. */
const STALL_COLOR_COUNT = 6;

/**
 * @param {StallMix} mix
 * @param {Iterable<[number, number] | StallCount>} counts
 * @param {number} scale
 */
function addStalls(mix, counts, scale) {
	for (const [stall, samples] of counts) {
		if (samples * scale > 0) mix.set(stall, (mix.get(stall) ?? 0) + samples * scale);
	}
}

/**
 * @param {Instruction[]} instructions
 * @param {number} scale
 * @returns {StallMix}
 */
function instructionStalls(instructions, scale) {
	/** @type {StallMix} */
	const mix = new Map();
	for (const { stalls } of instructions) addStalls(mix, stalls, scale);
	return mix;
}

/**
 * @param {Profile} profile
 * @param {Share[]} shares
 * @returns {{mix: StallMix, estimated: boolean}} The stalls of what these shares launched.
 */
function launchedStalls(profile, shares) {
	/** @type {StallMix} */
	const mix = new Map();
	let estimated = false;
	for (const [kernel, inside] of groupBy(shares, (share) => share.kernel)) {
		const scale = sampleScale(profile, inside);
		addStalls(mix, profile.kernelStalls[kernel], scale);
		const isWhole = inside.length === profile.kernelShares.get(kernel)?.length;
		estimated ||= scale > 0 && !isWhole && isInsideEstimated(profile, inside);
	}
	return { mix, estimated };
}

/**
 * @param {StallMix} mix
 * @returns {[stall: number, samples: number][]} The most frequent first.
 */
function rankStalls(mix) {
	return [...mix].sort((a, b) => b[1] - a[1]);
}

/**
 * There are more reasons than colours that can be told apart, so the rare ones share grey.
 * @param {ReportData["stalls"]} stalls
 * @param {StallMix[]} kernelStalls
 * @returns {string[]} A CSS colour for each reason.
 */
function assignStallColors(stalls, kernelStalls) {
	/** @type {StallMix} */
	const mix = new Map();
	for (const counts of kernelStalls) addStalls(mix, counts, 1);
	/** @type {string[]} */
	const colors = stalls.map(({ name }) => (name === ISSUING ? "var(--issuing)" : "var(--stall-rare)"));
	rankStalls(mix)
		.filter(([stall]) => stalls[stall].name !== ISSUING)
		.slice(0, STALL_COLOR_COUNT)
		.forEach(([stall], rank) => (colors[stall] = `var(--stall-${rank})`));
	return colors;
}

/**
 * @param {Profile} profile
 * @param {number} stall
 * @returns {string}
 */
function stallLabel(profile, stall) {
	const { name } = profile.stalls[stall];
	return name === ISSUING ? `${name} (issuing)` : name;
}

/**
 * @param {Profile} profile
 * @param {number} stall
 * @returns {HTMLElement} The reason's colour and name.
 */
function stallName(profile, stall) {
	const swatch = make("i");
	swatch.style.background = profile.stallColors[stall];
	const name = make("span", "reason", swatch, stallLabel(profile, stall));
	name.title = profile.stalls[stall].meaning;
	return name;
}

/**
 * @param {Profile} profile
 * @param {StallMix} mix
 * @param {boolean} estimated
 * @returns {HTMLElement}
 */
function stallBar(profile, mix, estimated) {
	const total = sumOf(mix.values(), (samples) => samples);
	const parts = rankStalls(mix).map(([stall, samples]) => {
		const part = make("span");
		part.style.width = `${(100 * samples) / total}%`;
		part.style.background = profile.stallColors[stall];
		part.title = `${stallLabel(profile, stall)}: ${marked(formatShare(samples, total), estimated)}`;
		return part;
	});
	return make("span", "bar", ...parts);
}

/**
 * @param {Profile} profile
 * @param {StallMix} mix Not empty.
 * @param {boolean} estimated
 * @returns {HTMLElement} The bar, and a row for each reason with its meaning.
 */
function stallTable(profile, mix, estimated) {
	const total = sumOf(mix.values(), (samples) => samples);
	/** @type {(entry: [number, number]) => HTMLElement} */
	const row = ([stall, samples]) =>
		make(
			"div",
			"stall-row",
			make("span", "number count", marked(formatCount(samples), estimated)),
			make("span", "number", marked(formatShare(samples, total), estimated)),
			stallName(profile, stall),
			make("span", "quiet", profile.stalls[stall].meaning),
		);
	// Only a few at first, to leave the source in view.
	const rows = limitedList(rankStalls(mix), mix.size > 5 ? 4 : 5, "reasons", (shown) => shown.map(row));
	return make("div", "stalls", stallBar(profile, mix, estimated), rows);
}
