// The segments that got worse in a period, each leading to its own figures and mistakes.

import { html } from "../libraries.js";
import { bar, card, change, linkTo, modelOf, note, row, segmentOf, table } from "../parts.js";
import { capitalised, count, figure, isKnown, percent, titleOf } from "../words.js";

function segmentRow(view, { where, model, metric, before, now, share, explains, pairs }) {
  const href = view.link({ model, where: [...new Set([...view.place.where, ...where])], kind: null });
  const name = view.isReport ? segmentOf(where) : linkTo("choices", href, segmentOf(where));
  const mistakes = !view.isReport && view.monitor.has_examples && linkTo("examples", href, "Its mistakes");
  const part = isKnown(explains) ? [bar(Math.min(explains, 1)), percent(explains)] : "–";
  const moved = [change(before, now, figure, true), html`<small class="under">${titleOf(metric)}</small>`];
  return row([model, where], name, moved, part, percent(share), count(pairs), modelOf(view, model), mistakes);
}

export function segmentCard(view) {
  const { segments: found, segmentNote } = view.monitor;
  if (!found) return segmentNote && card("segments", "Segments", "", note(capitalised(segmentNote)));
  const isOfRest = found.against === "rest";
  const rows = found.segments.map((one) => segmentRow(view, one));
  const none = `No segment ${isOfRest ? "does clearly worse" : "has fallen clearly further"} than the rest.`;
  return card(
    "segments",
    "Segments",
    isOfRest ? "those that do worst: the other pairs → the segment" : "those that got worse: baseline → now",
    rows.length
      ? table(["Segment", "Figure", "Explains", "Of the pairs", "Pairs", "Model", ""], rows)
      : !found.warnings.length && note(none),
    found.warnings.map((text) => note(capitalised(text))),
  );
}
