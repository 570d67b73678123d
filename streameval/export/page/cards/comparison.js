// Each challenger against the champion, with a verdict.

import { html } from "../libraries.js";
import { card, change, nameOf, note, row, table } from "../parts.js";
import { count, isError, signed, titleOf } from "../words.js";

function outcomeOf(name, { value, within_noise }) {
  if (within_noise) return "within noise";
  return value > 0 === isError(name) ? "worse" : "better";
}

function verdict({ model, against, differences }) {
  const outcomes = new Set(Object.entries(differences).map(([name, one]) => outcomeOf(name, one)));
  const [isBetter, isWorse] = [outcomes.has("better"), outcomes.has("worse")];
  const say = (kind, words) => html`<p class="verdict ${kind}">${nameOf(model)} ${words} ${nameOf(against)}</p>`;
  if (isBetter && isWorse) return say("", "is better in some figures and worse in others than");
  if (isBetter) return say("good", "is better than");
  return isWorse ? say("bad", "is worse than") : say("", "cannot yet be told apart from");
}

/** In three columns, which fit a phone. */
function evidence(view, { model, against, differences, pairs, shared_ids }) {
  const earlier = view.baseline?.monitor.comparisons.find((one) => one.model === model && one.against === against);
  const rows = Object.entries(differences).map(([name, one]) => {
    const interval = html`<small class="under">${signed(one.lower)} to ${signed(one.upper)}</small>`;
    const difference = change(earlier?.differences[name]?.value, one.value, signed);
    return row(name, titleOf(name), [difference, interval], outcomeOf(name, one));
  });
  const isSameTraffic = shared_ids >= 0.9 * Math.max(...pairs);
  const caveat = isSameTraffic ? "" : " A difference may come from the traffic, and not from the models.";
  return [
    table(["", "Difference, with its 95% interval", ""], rows),
    note(`${count(pairs[0])} pairs against ${count(pairs[1])}, with ${count(shared_ids)} ids in common.${caveat}`),
  ];
}

/** Every challenger has a verdict. The figures behind it are those of the chosen one, or else of the first. */
export function comparisonCard(view) {
  const comparisons = view.monitor.comparisons.filter(({ window }) => window === view.window);
  if (!comparisons.length) return null;
  const chosen = comparisons.find(({ model }) => model === view.model) ?? comparisons[0];
  const parts = comparisons.map((one) => [verdict(one), one === chosen && evidence(view, one)]);
  return card("comparison", "Against the champion", view.baseline && "baseline → now", parts);
}
