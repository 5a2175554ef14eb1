// The marks of the spikes, under the strip of busy time.

import { byId, makeButton, titled, withAttributes } from "../common/dom.js";
import { counted } from "../common/format.js";
import { stretchLabel } from "../model/stretches.js";

/** @import { Page } from "../main.js" */

export class SpikeMarks {
	/** @param {Page} page */
	constructor(page) {
		this.page = page;
		this.element = byId("spike-marks");
		/** The stretches that the marks were last made for. @type {string | null} */
		this.shown = null;
		this.element.addEventListener("keydown", (event) => {
			const mark = /** @type {HTMLElement} */ (event.target);
			const next = { ArrowLeft: mark.previousElementSibling, ArrowRight: mark.nextElementSibling }[event.key];
			if (next instanceof HTMLElement && !event.altKey) next.focus();
		});
	}

	show() {
		const { profile, state, timeline } = this.page;
		const spikes = profile.stretches.offered(state).filter(({ role }) => role === "spike");
		const key = spikes.map(({ index }) => index).join();
		if (key !== this.shown) {
			this.shown = key;
			const lengthNs = timeline.count * profile.head.timeline.stepNs;
			const marks = spikes.map((spike, place) => {
				const open = () => this.page.stretch.open(spike);
				// One tab stop, at the longest. Where marks overlap, the longer is on top.
				const mark = withAttributes(makeButton("", open), { "aria-label": stretchLabel(spike), "data-stretch": spike.index, tabindex: place ? -1 : 0 });
				Object.assign(mark.style, { left: `${Math.min(100, (100 * spike.atNs) / lengthNs)}%`, width: `${(100 * spike.durationNs) / lengthNs}%`, zIndex: spikes.length - place });
				return { atNs: spike.atNs, mark: titled(mark, `${stretchLabel(spike)}\n${spike.cause}`) };
			});
			this.element.replaceChildren(...marks.sort((a, b) => a.atNs - b.atNs).map(({ mark }) => mark));
			const { list, totals } = profile.stretches;
			const isCut = list.filter(({ role }) => role === "spike").length < totals.spike;
			byId("spikes-title").textContent = `${isCut ? `${spikes.length} of ${counted(totals.spike, "spike")}` : counted(spikes.length, "spike")}: click to open`;
			this.element.hidden = byId("spikes-title").hidden = spikes.length === 0;
		}
		const open = state.tab === "stretch" ? String(this.page.stretch.current()?.index) : "";
		for (const mark of this.element.children) mark.setAttribute("aria-pressed", String(mark.getAttribute("data-stretch") === open));
	}
}
