// The panel beside the lanes: an event with its stack, and the ways on from it.

import { factItems, heading, limitedList, make, makeButton, titled } from "../common/dom.js";
import { baseName, formatNumber } from "../common/format.js";
import { eventLabel, eventTime } from "../model/stretches.js";
import { nameHeading } from "./kernels.js";
import { sourceText } from "./lines.js";

/** @import { Page } from "../main.js" */
/** @import { Kernel, Profile } from "../model/profile.js" */
/** @import { EventKind, EventStack, StretchEvent } from "../model/stretches.js" */

/** @type {Record<EventKind, string>} */
const KIND_LABELS = { launch: "launch", kernel: "kernel", transfer: "transfer", wait: "wait for the GPU", sample: "CPU sample", state: "state of a thread" };

const ESTIMATED_LAUNCH = "The time of a launch without a stack is known only to a tick of the clock.";
const ESTIMATED_STATE = "A thread is looked at only now and then, and may have done other things in between.";

/**
 * @param {Profile} profile
 * @param {EventStack} stack
 * @returns {HTMLElement} The innermost first. The user's own frames have their line of source.
 */
function stackList(profile, { frames, caller }) {
	const items = frames.map((index, depth) => {
		const frame = profile.frames[index];
		const { name, full, module } = profile.functions[frame.function];
		const path = profile.head.files[frame.file]?.path;
		const where = path && frame.line ? `${baseName(path)}:${frame.line}` : baseName(module);
		const text = frame.library && depth !== caller ? "" : sourceText(profile, index);
		const label = make("div", "text", make("span", frame.library ? "quiet" : "amount", name), " ", make("span", "quiet", where));
		return titled(make("li", depth === caller ? "caller" : "", label, text && make("code", "", text)), [full, path].filter(Boolean).join("\n"));
	});
	return make("ul", "stack", ...items.reverse());
}

/**
 * @param {Page} page
 * @param {Kernel} kernel
 * @returns {HTMLElement[]}
 */
function kernelLinks(page, kernel) {
	/** @type {(label: string, tab: "source" | "kernels") => HTMLElement} */
	const link = (label, tab) =>
		makeButton("link", () => page.navigate({ ...page.filtersKeeping(kernel, tab === "source" ? "samples" : "launches"), tab, search: "", kernel: String(kernel.index), line: "", instruction: "" }), label);
	const hasCode = kernel.instructions > 0;
	const why = !hasCode && kernel.noSamples && `There is no source to show, because ${kernel.noSamples.cause}.`;
	return [make("p", "note links", hasCode && link("Source and SASS", "source"), link("All its launches and callers", "kernels")), ...(why ? [make("p", "quiet", why)] : [])];
}

/**
 * @param {Page} page
 * @param {StretchEvent} event
 * @param {StretchEvent[]} linked Its launch, or the work that it launched.
 * @param {(event: StretchEvent) => void} goTo
 * @returns {HTMLElement[]}
 */
export function eventSections(page, event, linked, goTo) {
	const { profile } = page;
	const kernel = profile.kernels[event.kernel];
	const lane = profile.stretches.lanes[event.lane];
	const isWork = event.kind === "kernel" || event.kind === "transfer";
	/** @type {[string, string][]} */
	const facts = [];
	if (event.kind === "transfer") facts.push(["Size", formatNumber(event.bytes, "bytes")]);
	if (event.kind === "kernel" && kernel.medianNs) facts.push(["Its median", formatNumber(kernel.medianNs, "time")]);
	/** @type {(other: StretchEvent) => HTMLElement} */
	const row = (other) => make("p", "", makeButton("link", () => goTo(other), `${other.name}, ${eventTime(other)}`));
	const lack = isWork || event.kind === "launch" ? "Only some launches get a stack, and this one has none." : "No stack was taken.";
	return [
		make("p", "place quiet", `${KIND_LABELS[event.kind]}, ${lane.name}, ${lane.owner}`),
		nameHeading(kernel ?? { name: eventLabel(profile, event), full: eventLabel(profile, event) }),
		make("p", "amount", eventTime(event)),
		make("dl", "facts", ...factItems(facts)),
		...(event.isEstimate ? [make("p", "estimate quiet", event.kind === "state" ? ESTIMATED_STATE : ESTIMATED_LAUNCH)] : []),
		...(kernel ? kernelLinks(page, kernel) : []),
		...(linked.length > 0 ? [heading(isWork ? "Its launch" : "What it launched"), limitedList(linked, 5, "events", (shown) => shown.map(row))] : []),
		heading(isWork ? "The stack of its launch" : "Stack", event.stack ? "The innermost first." : ""),
		event.stack ? stackList(profile, event.stack) : make("p", "quiet", lack),
	];
}
