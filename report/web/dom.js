// Making elements. Strings always become text, because names come from the profiled program.
"use strict";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, className, ...children) {
	const element = document.createElement(tag);
	if (className) element.className = className;
	element.append(...children);
	return element;
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
	const element = document.getElementById(id);
	if (!element) throw new Error(`The page has no #${id}`);
	return element;
}

/**
 * @param {[label: string, text: string][]} facts
 * @returns {HTMLElement[]} The content of a description list.
 */
function factItems(facts) {
	return facts.map(([label, text]) => make("div", "", make("dt", "", label), make("dd", "", text)));
}

/**
 * Shows the first items, and more on request, which keeps huge kernels quick to open.
 * @template T
 * @param {T[]} items
 * @param {number} count How many to show at first.
 * @param {string} noun What the items are, in the plural.
 * @param {(shown: T[]) => HTMLElement[]} render
 * @returns {HTMLElement}
 */
function limitedList(items, count, noun, render) {
	const list = make("div");
	const more = make("button", "more");
	const show = () => {
		list.replaceChildren(...render(items.slice(0, count)));
		more.hidden = items.length <= count;
		more.textContent = `Show more ${noun} (${formatCount(items.length - count)} left)`;
	};
	more.addEventListener("click", () => {
		count *= 4;
		show();
	});
	show();
	return items.length > count ? make("div", "", list, more) : list;
}
