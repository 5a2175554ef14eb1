// Draws the findings of a kernel, or the largest of all kernels. They are of the whole recording.

import { heading, limitedList, make, makeButton, titled } from "../common/dom.js";
import { formatShare, marked } from "../common/format.js";

/** @import { Page } from "../main.js" */
/** @import { Advice, AdvicePlace, Kernel, Profile } from "../model/profile.js" */
/** @import { ViewState } from "../model/state.js" */

/**
 * @param {Page} page
 * @param {Kernel} kernel
 * @param {AdvicePlace | undefined} place
 * @returns {Partial<ViewState>} The source view of that place. Advice is about causes, in the user's own code.
 */
export function placeState(page, kernel, place) {
	const { code, frames } = page.profile;
	/** @type {Partial<ViewState>} */
	const state = { ...page.filtersKeeping(kernel, "samples"), tab: "source", kernel: String(kernel.index), line: "", instruction: "", caused: true };
	if (!place) return state;
	const instruction = kernel.first + place.instruction;
	const path = code.paths[code.path[instruction]];
	return { ...state, instruction: String(instruction), line: place.line === null ? "" : String(frames[path.frames[path.own]].site) };
}

/**
 * @param {Page} page
 * @param {Kernel} kernel
 * @param {Advice} advice
 * @param {boolean} ofAll Whether it stands among the findings of other kernels.
 * @returns {HTMLElement}
 */
function adviceView(page, kernel, advice, ofAll) {
	const { values } = page.whole.sums("samples");
	/** @type {(part: {samples: number, estimated: boolean}) => HTMLElement} */
	const share = ({ samples, estimated }) => titled(make("span", "number", marked(formatShare(samples, values[kernel.index]), estimated)), "Of this kernel's samples");
	const gain = make("span", "number", marked(formatShare(ofAll ? advice.step_gain : advice.gain, 1), advice.estimated));
	const where = [...new Set([ofAll && kernel.name, advice.places[0]?.label])].filter(Boolean).join(", ");
	const summary = make("summary", "finding", gain, make("span", "", make("strong", "", advice.title), " ", make("span", "quiet", where)));
	const places = advice.places.map((place) => {
		const link = makeButton("link", () => page.navigate(placeState(page, kernel, place)), place.label);
		return make("div", "finding", share(place), make("span", "", link, " ", make("code", "quiet", place.evidence)));
	});
	const body = make("div", "reasoning", make("p", "", `It has ${formatShare(advice.share, 1)} of the kernel's samples. A fix gives ${advice.bound}. ${advice.meaning}`), ...places, advice.remedy !== "" && make("p", "", advice.remedy));
	return make("details", "advice", summary, body);
}

/**
 * @param {Profile} profile
 * @returns {{kernel: Kernel, advice: Advice}[]} The largest gain first.
 */
export function allFindings(profile) {
	const findings = profile.kernels.flatMap((kernel) => (kernel.advice ?? []).map((advice) => ({ kernel, advice })));
	return findings.filter(({ advice }) => !advice.hidden).sort((a, b) => b.advice.step_gain - a.advice.step_gain);
}

/**
 * @param {Page} page
 * @param {Kernel | null} kernel null for all.
 * @returns {HTMLElement[]}
 */
export function adviceSection(page, kernel) {
	const note = `The most that a fix could save of ${kernel ? "this kernel" : `the ${page.profile.head.gainsOf}`}${page.scope.isFiltered ? ", in the whole recording" : ""}.`;
	if (kernel?.communication) {
		const why = " This is a communication kernel, so its stalls say little about its code. gpusample stats --by rank shows which rank is late.";
		return [make("p", "notice communication", make("strong", "", "Waits for other ranks."), why)];
	}
	if (kernel?.adviceNote) return [heading("Advice"), make("p", "quiet", kernel.adviceNote)];
	const findings = kernel ? (kernel.advice ?? []).map((advice) => ({ kernel, advice })) : allFindings(page.profile);
	if (findings.length === 0) return [];
	return [heading("Advice", note), limitedList(findings, 5, "findings", (shown) => shown.map((one) => adviceView(page, one.kernel, one.advice, !kernel)))];
}
