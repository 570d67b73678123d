// The small pieces that the cards share.

import { h, html, useRef } from "./libraries.js";
import { seek } from "./place.js";
import { figure, isKnown } from "./words.js";

export const note = (...text) => html`<p class="note">${text}</p>`;
export const nameOf = (text) => html`<bdi class="name">${text}</bdi>`;
export const sliceOf = ({ slice_by, slice }) => html`<small>${nameOf(slice_by)}</small> ${nameOf(slice)}`;
const spelled = (condition) =>
  condition.replace(/(!?)=__missing__$/, (_, not) => (not ? " is present" : " is missing"));
export const segmentOf = (where) =>
  where.map((one, at) => [at > 0 && html`<small> and </small>`, nameOf(spelled(one))]);
export const modelOf = (view, model) => html`<span class="model ${view.colour(model)}">${nameOf(model)}</span>`;
export const flag = (severity, text) => html`<span class="flag ${severity}">${text}</span>`;
export const folded = (key, title, ...content) =>
  html`<details key=${key}><summary>${title}</summary>${content}</details>`;
export const banner = (severity, key, ...content) => html`<div key=${key} class="finding ${severity}">${content}</div>`;
export const scrolling = (...content) => html`<div class="scrolls">${content}</div>`;
export const bar = (share) => html`<span class="bar" style=${{ "--share": (share || 0).toFixed(3) }} />`;

export function choice(key, href, isChosen, ...content) {
  return html`<a key=${key} href=${href} aria-current=${isChosen ? "true" : undefined}>${content}</a>`;
}

export function choices(title, links) {
  return html`<nav class="choices" aria-label=${title}><span>${title}</span><div>${links}</div></nav>`;
}

/** A link that also takes the focus to a card. */
export function linkTo(cardId, href, ...content) {
  return html`<a href=${href} class="link" onClick=${() => seek(cardId, href)}>${content}</a>`;
}

function hasSelectedText(element) {
  const selection = getSelection();
  return selection.type === "Range" && selection.containsNode(element, true);
}

/**
 * It is not refreshed while text in it is selected, since what is being copied may be gone from the next answer.
 * One that `isStill` also waits while the pointer or the focus is in it. Another choice is always shown.
 */
export function Card({ id, title, subtitle, isStill, children }) {
  const [element, shown] = [useRef(), useRef()];
  const isInUse = (own) => hasSelectedText(own) || (isStill && own.matches(":hover, :focus-within"));
  const isHeld = element.current && shown.current.hash === location.hash && isInUse(element.current);
  if (!isHeld) shown.current = { hash: location.hash, children };
  return html`
    <section id=${id} ref=${element} class=${isHeld ? "card held" : "card"} tabindex="-1">
      <h2>${title}<small>${subtitle}</small></h2>
      ${shown.current.children}
    </section>
  `;
}

export const card = (id, title, subtitle, ...content) => h(Card, { key: id, id, title, subtitle }, ...content);

/** The key keeps a row's elements with its subject when the order changes. */
export function row(key, ...cells) {
  return html`<tr key=${JSON.stringify(key)}>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`;
}

export function table(headings, rows) {
  const top = headings.map((heading) => html`<th scope="col">${heading}</th>`);
  return scrolling(html`<table class="list"><thead><tr>${top}</tr></thead><tbody>${rows}</tbody></table>`);
}

/** A figure beside its baseline, if it has one. */
export function change(before, now, format = figure, isBad = false) {
  const after = html`<span class=${isBad ? "bad" : undefined}>${format(now)}</span>`;
  return [isKnown(before) && html`<small>${format(before)} → </small>`, after];
}

/** `read` takes a view, and gives a figure of it. */
export const compared = (view, read, format) => change(view.baseline && read(view.baseline), read(view), format);

/** A subtitle that names the model, and says how `compared` is to be read. */
export function subtitleOf(view, ...more) {
  return [nameOf(view.model), [...more, view.baseline && "baseline → now"].filter(Boolean).map((text) => ` · ${text}`)];
}
