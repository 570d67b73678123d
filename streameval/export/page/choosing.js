// Choosing a window or a period, a model and a segment, and saying what the figures below are of.

import { startOfWindow } from "./api.js";
import { whyUnanswered } from "./ledger.js";
import { html } from "./libraries.js";
import { banner, choice, choices, linkTo, nameOf, segmentOf } from "./parts.js";
import { conditionOf, go } from "./place.js";
import { baselineWords, modelChoices, noticeBanners } from "./scope.js";
import { ZONE, duration, isoOf, secondsOf, spanOf, timeOf } from "./words.js";

/** As an input of dates has it: in the reader's zone. */
const localText = (seconds) =>
  seconds ? isoOf(seconds - 60 * new Date(1000 * seconds).getTimezoneOffset()).slice(0, 16) : "";

function submitted(act) {
  return (event) => {
    event.preventDefault();
    act(Object.fromEntries(new FormData(event.target)), event.target);
  };
}

function windowChoices(view, live) {
  const link = (window) =>
    choice(window, view.linkToPeriod(null, null, { window }), !view.period && window === live.window, window);
  return choices("Window", live.monitor.windows.map(link));
}

function periodPicker(view) {
  const [from, to] = [view.period?.from, view.period?.to].map(localText);
  const show = (typed) =>
    go(view.linkToPeriod(...[typed.from, typed.to].map((text) => (text ? isoOf(secondsOf(text)) : null))));
  const input = (name, label, value) => html`
    <input
      type="datetime-local" name=${name} aria-label=${label} defaultValue=${value} max="9999-12-31T23:59"
      title="${label}, in ${ZONE}. It may be left empty"
    />
  `;
  // By this key, a refresh leaves alone what is being typed.
  const key = [view.place.from, view.place.to].join();
  return html`
    <form key=${key} class=${view.period ? "choices set" : "choices"} aria-label="Period" onSubmit=${submitted(show)}>
      <span>Period</span>
      ${input("from", "From", from)}<span>to</span>${input("to", "To", to)}
      <button>Show</button>
    </form>
  `;
}

function segmentPicker(view) {
  const { where } = view.place;
  const add = ({ condition }, form) => {
    const typed = condition
      .split(" & ")
      .map((text) => text.trim())
      .filter(Boolean);
    form.reset();
    go(view.link({ where: [...new Set([...where, ...typed])] }));
  };
  const without = (one) => view.link({ where: where.filter((other) => other !== one) });
  const chip = (one) => html`
    <a key=${one} class="chip" href=${without(one)} title="Remove this condition">${nameOf(one)}</a>
  `;
  const hints = [
    ...view.own("slices").map(conditionOf),
    ...view.own("features").map(({ feature, kind }) => feature + (kind === "numeric" ? ">" : "=")),
  ];
  return html`
    <form class="choices" aria-label="Segment" onSubmit=${submitted(add)}>
      <span>Where</span>
      ${where.map(chip)}
      <input
        name="condition" aria-label="Condition" placeholder="country=BR, or age>65" list="conditions"
        autocomplete="off" autocapitalize="off"
      />
      <datalist id="conditions">${hints.toSorted().map((hint) => html`<option key=${hint} value=${hint} />`)}</datalist>
      <button>Add</button>
    </form>
  `;
}

function scopeWords(view, live) {
  const { from, to } = view.period ?? {};
  const since = from ? `${timeOf(from, view.now)} to now` : `The last ${live.window}`;
  const when =
    from && to
      ? `${spanOf(from, to, view.now)} (${duration(to - from)})`
      : to
        ? `Up to ${timeOf(to, view.now)}`
        : since;
  return html`<b>${when}${view.place.where.length > 0 && [", where ", segmentOf(view.place.where)]}</b>`;
}

function scope(view, live) {
  if (!view.live) {
    const href = view.linkToPeriod(startOfWindow(live), null);
    const isOffered = view.hasLedger && view.models.length > 0 && startOfWindow(live);
    const more = view.monitor.can_explain ? ", and look for segments" : "";
    return (
      isOffered &&
      html`<p class="note">${linkTo("choices", href, `Compare the last ${live.window} with its baseline${more}`)}</p>`
    );
  }
  const { ledger } = view.monitor;
  const waiting = ledger && !ledger.error && html`<span class="busy">${whyUnanswered(ledger)}</span>`;
  return html`
    <p id="scope">
      <span>${scopeWords(view, live)} ${ledger ? waiting : baselineWords(view)}</span>
      <a class="back" href=${view.linkToPeriod(null, null, { where: [] })}>Back to live</a>
    </p>
    ${ledger?.error && banner("warning", "ledger", whyUnanswered(ledger))}
    ${noticeBanners(view, live.monitor.warnings)}
  `;
}

export function choosing(view, live) {
  return html`
    <section id="choices" tabindex="-1" aria-label="What is shown">
      <div class="controls">
        ${windowChoices(view, live)}${periodPicker(view)}${modelChoices(view)}${segmentPicker(view)}
      </div>
      ${scope(view, live)}
    </section>
  `;
}
