// A detector's errors by their type, and a drawing of one image's wrong boxes.

import { html } from "../libraries.js";
import { bar, card, compared, nameOf, row, subtitleOf, table } from "../parts.js";
import { count, figure, isKnown, titleOf } from "../words.js";

const MEANINGS = {
  classification: "right place, wrong class",
  localisation: "right class, badly placed",
  both: "wrong class, badly placed",
  duplicate: "its object was already found",
  background: "no object there",
  missed: "an object with no box",
};
const MOST_LISTED = 4;

export function boxErrorCard(view) {
  const errorsOf = (one, type) => one.ofModel(view.model, "box_errors", { type });
  const types = Object.keys(MEANINGS).filter((type) => isKnown(errorsOf(view, type)));
  if (!types.length) return null;
  const total = types.reduce((sum, type) => sum + errorsOf(view, type), 0);
  const rateOf = (one, type) => {
    const supports = one.all("class_support", { window: one.window, model: view.model });
    const rate = errorsOf(one, type) / supports.reduce((sum, { value }) => sum + value, 0);
    return Number.isFinite(rate) ? rate : undefined;
  };
  const rows = types.map((type) => {
    const byClass = view.all("class_box_errors", { window: view.window, model: view.model, type });
    const [worst] = byClass.filter(({ value }) => value > 0).sort((a, b) => b.value - a.value);
    return row(
      type,
      [titleOf(type), html`<small class="under">${MEANINGS[type]}</small>`],
      count(errorsOf(view, type)),
      bar(errorsOf(view, type) / total),
      compared(view, (one) => rateOf(one, type)),
      worst ? nameOf(worst.labels.class) : "–",
    );
  });
  const headings = ["Type", "Boxes", "Share", "Per object", "Most in"];
  return card("box-errors", "Box errors", subtitleOf(view), table(headings, rows));
}

function words({ type, score, iou, predicted, actual }) {
  const classes = [...new Set([predicted?.class, actual?.class].filter(isKnown))];
  const figures = [isKnown(score) && `score ${figure(score)}`, isKnown(iou) && `IoU ${figure(iou)}`].filter(Boolean);
  return [`${titleOf(type)}: `, nameOf(classes.join(" on ")), html`<small> ${figures.join(", ")}</small>`];
}

/** The image's size is not known, so the frame fits the boxes. */
function drawing(errors) {
  const sides = ["actual", "predicted"];
  const boxes = sides.flatMap((side) => errors.filter((one) => one[side]).map((one) => ({ side, ...one[side] })));
  const [left, top] = ["x", "y"].map((edge) => Math.min(...boxes.map((box) => box[edge])));
  const width = Math.max(...boxes.map((box) => box.x + box.width)) - left;
  const height = Math.max(...boxes.map((box) => box.y + box.height)) - top;
  const scale = Math.min(120 / width, 76 / height, Number.MAX_SAFE_INTEGER);
  const rectangles = boxes.map(
    (box) => html`
      <rect class=${box.side} x=${(box.x - left - width / 2) * scale} y=${(box.y - top - height / 2) * scale}
        width=${Math.max(box.width * scale, 1)} height=${Math.max(box.height * scale, 1)}>
        <title>${titleOf(box.side)}: ${box.class}</title>
      </rect>
    `,
  );
  return html`<svg viewBox="-64 -42 128 84" role="img" aria-label="Predicted and true boxes">${rectangles}</svg>`;
}

export function wrongBoxes(errors) {
  if (!errors?.length) return "–";
  const more = errors.length - MOST_LISTED;
  return html`
    <div class="wrong-boxes">
      ${drawing(errors)}
      <ul>
        ${errors.slice(0, MOST_LISTED).map((one) => html`<li>${words(one)}</li>`)}
        ${more > 0 && html`<li><small>and ${more} more</small></li>`}
        <li><small><b class="predicted">╌ predicted</b> <b class="actual">─ true</b></small></li>
      </ul>
    </div>
  `;
}
