// The ids of the chosen model's latest mistakes.

import { html } from "../libraries.js";
import { Card, choice, choices, nameOf, note, row, table } from "../parts.js";
import { figure, isKnown, timeOf, titleOf } from "../words.js";
import { wrongBoxes } from "./boxes.js";

const COMMON_KEYS = ["id", "time", "kind", "model", "slices"];

/** Each task has keys of its own, of any JSON type. */
function valueText(value) {
  if (!isKnown(value)) return "–";
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : figure(value);
  if (Array.isArray(value)) return value.map(valueText).join(", ");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

export function exampleCard(view) {
  const { has_examples, kinds_of_mistake, whyNoExamples, isAwaited } = view.monitor;
  if (!has_examples || !view.models.length || view.isReport || isAwaited) return null;
  const examples = view.own("examples").filter(({ kind }) => kind === (view.place.kind ?? kind));
  const ownKeys = [...new Set(examples.flatMap(Object.keys))].filter((key) => !COMMON_KEYS.includes(key));
  const fields = [...new Set(examples.flatMap(({ slices }) => Object.keys(slices)))];
  const rows = examples.map((example) =>
    row(
      [example.id, example.kind],
      html`<code>${nameOf(example.id)}</code>`,
      timeOf(example.time, view.now, true),
      titleOf(example.kind),
      ...ownKeys.map((key) => (key === "box_errors" ? wrongBoxes(example[key]) : nameOf(valueText(example[key])))),
      ...fields.map((field) => nameOf(valueText(example.slices[field]))),
    ),
  );
  const headings = ["Id", "Time", "Kind", ...ownKeys.map(titleOf), ...fields.map(nameOf)];
  const kindChoice = (kind) =>
    choice(kind, view.link({ kind }), kind === view.place.kind, kind ? titleOf(kind) : "All");
  const subtitle = [
    nameOf(view.model),
    view.place.where.map((one) => [" · ", nameOf(one)]),
    view.period && " · in this period",
  ];
  return html`
    <${Card} key="examples" id="examples" title="Latest mistakes" subtitle=${subtitle} isStill=${!view.period?.to}>
      <div class="controls">${choices("Kind", [undefined, ...kinds_of_mistake].map(kindChoice))}</div>
      ${rows.length ? table(headings, rows) : note(whyNoExamples ?? "No such mistake is on record.")}
    <//>
  `;
}
