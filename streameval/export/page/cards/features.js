// Each input of the chosen model: its distribution before and now.

import { html } from "../libraries.js";
import { signalOf } from "./findings.js";
import { card, change, flag, folded, nameOf, row, scrolling, table } from "../parts.js";
import { figure, isKnown, percent } from "../words.js";

/** The bins, and last the missing values. The API's shares are of the values that are present. */
function binsOf({ bins, before, now, missing_rate, missing_rate_before }) {
  const ofAll = (shares, at, missing) => (shares ? (shares[at] ?? 0) * (1 - (missing ?? 0)) : null);
  const present = bins.map((caption, at) => ({
    caption,
    before: ofAll(before, at, missing_rate_before),
    now: ofAll(now, at, missing_rate),
  }));
  return [...present, { caption: "(missing)", before: missing_rate_before, now: missing_rate }];
}

function histogram(name, bins) {
  const tallest = Math.max(...bins.flatMap(({ before, now }) => [before ?? 0, now ?? 0])) || 1;
  const column = (when, share) => isKnown(share) && html`<i class=${when} style=${{ "--share": share / tallest }} />`;
  const pairs = bins.map(({ caption, before, now }) => {
    const title = `${caption}: ${isKnown(before) ? `${percent(before)} → ` : ""}${percent(now)}`;
    return html`<span title=${title}>${column("before", before)}${column("now", now)}</span>`;
  });
  const ends = new Set([bins[0], bins.at(-2) ?? bins[0], bins.at(-1)]);
  return html`
    <div class="histogram" role="img" aria-label="Distribution of ${name}">${pairs}</div>
    <div class="ends">${[...ends].map(({ caption }) => html`<small>${nameOf(caption)}</small>`)}</div>
  `;
}

/** A vector has no distribution to draw. */
function vectorWords({ dimensions, distance }) {
  const moved = distance ? `is ${figure(distance)} standard deviations from` : "is within chance of";
  const words = isKnown(distance) ? `Its mean ${moved} the baseline's.` : "Too few to compare with a baseline.";
  return html`<p>A vector of ${dimensions.toLocaleString("en")} numbers. ${words}</p>`;
}

function featureTile(one) {
  const { feature, signals, psi, ks, mean, mean_before, missing_rate, missing_rate_before } = one;
  const bins = binsOf(one);
  const fact = (title, content) => html`<span><small>${title} </small>${content}</span>`;
  const facts = [
    fact("Missing", change(missing_rate_before, missing_rate, percent, signals.includes("missing"))),
    (isKnown(mean) || isKnown(mean_before)) && fact("Mean", change(mean_before, mean)),
    isKnown(psi) && fact("PSI", figure(psi)),
    isKnown(ks) && fact("KS", figure(ks)),
  ];
  const rows = bins.map(({ caption, before, now }) => row(caption, nameOf(caption), percent(before), percent(now)));
  return html`
    <div key=${feature} class="feature">
      <h3>${nameOf(feature)}${signals.map((signal) => [" ", flag("warning", signalOf(signal))])}</h3>
      ${one.kind === "vector" ? vectorWords(one) : histogram(feature, bins)}
      <div class="facts">${facts}</div>
      ${folded("bins", one.kind === "vector" ? "Lengths" : "Shares", table(["", "Baseline", "Now"], rows))}
    </div>
  `;
}

export function featureCard(view) {
  const features = view.own("features");
  if (!features.length) return null;
  const broken = view.findings.filter(({ model }) => (model ?? view.model) === view.model);
  const signalsOf = (name) => broken.filter(({ feature }) => feature === name).map(({ metric }) => metric);
  // Small changes count as none, or noise would shuffle the tiles at every refresh.
  const drift = ({ psi, distance, missing_rate, missing_rate_before }) =>
    Math.floor(10 * ((psi ?? distance ?? 0) + Math.abs(missing_rate - (missing_rate_before ?? missing_rate))));
  const ranked = features
    .map((one) => ({ ...one, signals: [...new Set(signalsOf(one.feature))] }))
    .sort((a, b) => b.signals.length - a.signals.length || drift(b) - drift(a) || a.feature.localeCompare(b.feature));
  const subtitle = [nameOf(view.model), ` · all ${ranked.length}, broken first; grey is the baseline, and blue now`];
  return card("features", "Features", subtitle, scrolling(html`<div class="tiles">${ranked.map(featureTile)}</div>`));
}
