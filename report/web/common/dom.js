// Making elements. Strings always become text, because names come from the profiled program.

import { formatCount } from "./format.js";

/** @typedef {Node | string | null | false} Content What is null or false is left out. */

/**
 * @param {string} text
 * @returns {string} Without the overrides of direction, with which a name would turn the figures after it round.
 */
export function plainText(text) {
	return text.replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Content[]} children
 * @returns {T}
 */
export function filled(element, children) {
	for (const child of children) if (child) element.append(typeof child === "string" ? plainText(child) : child);
	return element;
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Record<string, string | number>} attributes
 * @returns {T}
 */
export function withAttributes(element, attributes) {
	for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
	return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {Content[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className, ...children) {
	const element = document.createElement(tag);
	if (className) element.className = className;
	return filled(element, children);
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
	const element = document.getElementById(id);
	if (!element) throw new Error(`The page has no #${id}`);
	return element;
}

/** @returns {any} The JSON that the page carries. */
export function embeddedData() {
	return JSON.parse(byId("data").textContent ?? "");
}

/**
 * @param {string} color Its name in the style sheet.
 * @returns {HTMLElement}
 */
export function swatch(color) {
	const element = make("i");
	element.style.background = `var(--${color})`;
	return element;
}

/**
 * @template {HTMLElement} T
 * @param {T} element
 * @param {string} title
 * @returns {T}
 */
export function titled(element, title) {
	element.title = title;
	return element;
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {(Node | string)[]} children
 * @returns {HTMLButtonElement}
 */
export function makeButton(className, action, ...children) {
	const button = make("button", className, ...children);
	button.addEventListener("click", action);
	return button;
}

/**
 * @param {string} id Of a select element.
 * @param {[value: string, text: string][]} options
 * @param {string} chosen
 */
export function setOptions(id, options, chosen) {
	const select = /** @type {HTMLSelectElement} */ (byId(id));
	select.replaceChildren();
	for (const [value, text] of options) select.add(new Option(plainText(text), value, false, value === chosen));
}

/**
 * Keeps the keyboard's place, if that was in the old content.
 * @param {HTMLElement} element Can take the focus.
 * @param {HTMLElement[]} content
 */
export function refill(element, content) {
	const hadFocus = element.contains(document.activeElement);
	const id = document.activeElement?.id;
	element.replaceChildren(...content);
	if (hadFocus) (document.getElementById(id ?? "") ?? element).focus({ preventScroll: true });
}

/**
 * @param {string} title
 * @param {string} [note]
 * @returns {HTMLElement}
 */
export function heading(title, note) {
	return make("h3", "", title, ...(note ? [" ", make("span", "quiet", note)] : []));
}

/**
 * @param {[label: string, text: string][]} facts
 * @returns {HTMLElement[]} The content of a description list.
 */
export function factItems(facts) {
	return facts.map(([label, text]) => make("div", "", make("dt", "", label), make("dd", "", text)));
}

/**
 * Shows the first items, and more on request, which keeps huge lists quick to open.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {number} count How many to show at first.
 * @param {string} noun What the items are, in the plural.
 * @param {(shown: T[]) => HTMLElement[]} render Gets those that are to be added.
 * @returns {HTMLElement} The button that shows more. It is hidden while there are none.
 */
export function fillInParts(list, items, count, noun, render) {
	let shown = 0;
	const showMore = () => {
		filled(list, render(items.slice(shown, count)));
		[shown, count] = [count, 4 * count];
		more.hidden = items.length <= shown;
		more.textContent = `Show more ${noun} (${formatCount(items.length - shown)} left)`;
	};
	const more = makeButton("more", showMore);
	showMore();
	return more;
}

/**
 * The same, in a list of its own.
 * @template T
 * @param {T[]} items
 * @param {number} count
 * @param {string} noun
 * @param {(shown: T[]) => HTMLElement[]} render
 * @returns {HTMLElement}
 */
export function limitedList(items, count, noun, render) {
	const list = make("div");
	const more = fillInParts(list, items, count, noun, render);
	return more.hidden ? list : make("div", "", list, more);
}

/**
 * @param {string} id Of a select element.
 * @param {(value: string) => void} action
 */
export function onChoice(id, action) {
	const select = /** @type {HTMLSelectElement} */ (byId(id));
	select.addEventListener("change", () => action(select.value));
}

/**
 * Beside a point, and within the window.
 * @param {number} x
 * @param {number} y
 */
export function placeTooltip(x, y) {
	const tooltip = byId("tooltip");
	const gap = 14;
	const fitsBelow = y + gap + tooltip.offsetHeight <= window.innerHeight;
	tooltip.style.left = `${Math.max(0, Math.min(x + gap, window.innerWidth - tooltip.offsetWidth - gap))}px`;
	tooltip.style.top = `${Math.max(0, fitsBelow ? y + gap : y - gap - tooltip.offsetHeight)}px`;
}
