// The lists of ranks, processes and GPUs. Each offers only what lies within the choices before it.

import { byId, onChoice, setOptions } from "../common/dom.js";
import { groupBy } from "../common/util.js";
import { PLACE_KEYS } from "../model/scope.js";

/** @import { Page } from "../main.js" */
/** @import { Place } from "../model/profile.js" */
/** @import { ViewState } from "../model/state.js" */

/** @typedef {keyof typeof PLACE_KEYS} PlaceFilter */

/** @type {[PlaceFilter, string][]} The widest first. */
const FILTERS = [["rank", "all ranks"], ["process", "all processes"], ["gpu", "all GPUs"]];

export class PlaceLists {
	/** @param {Page} page */
	constructor(page) {
		const { profile } = page;
		const used = new Set();
		profile.eachPart("place", (part) => used.add(part.place));
		this.places = profile.head.places.filter((_, index) => used.has(index));
		this.hasHosts = new Set(this.places.map((place) => place.host)).size > 1;
		/** The choices that the lists were last made for. @type {string | null} */
		this.shown = null;
		for (const [name] of FILTERS) {
			byId(name).hidden = new Set(this.places.map(PLACE_KEYS[name]).filter(Boolean)).size < 2;
			onChoice(name, (value) => page.navigate(this.consistent({ ...page.state, [name]: value })));
		}
		byId("places-lack").textContent = profile.head.placesLack;
	}

	/**
	 * @param {PlaceFilter} name
	 * @param {Pick<ViewState, PlaceFilter>} choices
	 * @returns {Place[]}
	 */
	offered(name, choices) {
		const wider = FILTERS.slice(0, FILTERS.findIndex(([one]) => one === name));
		return this.places.filter((place) => PLACE_KEYS[name](place) && wider.every(([one]) => !choices[one] || PLACE_KEYS[one](place) === choices[one]));
	}

	/**
	 * @param {Pick<ViewState, PlaceFilter>} choices
	 * @returns {Pick<ViewState, PlaceFilter>} Without those that a wider one rules out.
	 */
	consistent({ rank, process, gpu }) {
		const choices = { rank, process, gpu };
		for (const [name] of FILTERS) if (!this.offered(name, choices).map(PLACE_KEYS[name]).includes(choices[name])) choices[name] = "";
		return choices;
	}

	/**
	 * @param {PlaceFilter} name
	 * @param {Place[]} places Those of one choice.
	 * @returns {string}
	 */
	label(name, places) {
		const [{ pid, host, uuid, gpu, command }] = places;
		const ranks = [...new Set(places.map((place) => place.rank).filter(Boolean))];
		const owner = ranks.length > 0 ? `rank ${ranks.join(", ")}` : "";
		if (name === "rank") return owner;
		const [what, detail] = name === "process" ? [`pid ${pid}`, command.slice(0, 80)] : [uuid?.slice(0, 12), gpu];
		return `${owner && `${owner}, `}${what}${this.hasHosts ? ` on ${host}` : ""}: ${detail}`;
	}

	/** @param {ViewState} state */
	show(state) {
		const choices = JSON.stringify(FILTERS.map(([name]) => state[name]));
		if (choices === this.shown) return;
		this.shown = choices;
		for (const [name, all] of FILTERS) {
			// A link may hold choices that rule each other out, and then the list must still show them.
			const places = new Set([...this.offered(name, state), ...this.places.filter((place) => state[name] && PLACE_KEYS[name](place) === state[name])]);
			const options = [...groupBy(places, PLACE_KEYS[name])].map(([value, own]) => /** @type {[string, string]} */ ([value, this.label(name, own)]));
			setOptions(name, [["", all], ...options.sort((a, b) => a[1].localeCompare(b[1], "en", { numeric: true }))], state[name]);
		}
	}
}
