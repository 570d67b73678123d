// What the chosen model takes for what.

import { html } from "../libraries.js";
import { card, change, compared, linkTo, nameOf, note, row, scrolling, subtitleOf, table } from "../parts.js";
import { count, isKnown, percent } from "../words.js";

export const MOST_CLASSES_IN_MATRIX = 12;
export const BACKGROUND = "__background__";
const MOST_MISTAKES = 100;
const LEAST_CHANGE_SHOWN = 0.02;
const LONGEST_COLUMN_NAME = 10;

export const className = (name) => nameOf(name === BACKGROUND ? "(none)" : name);
export const classLink = (view, name) => linkTo("class", view.link({ class: name }), className(name));

export function backgroundNote({ classes }) {
  const text = "An actual (none) is a box where there is no object. A predicted (none) is an object that got no box.";
  return classes.includes(BACKGROUND) && note(text);
}

/** A matrix by its classes' names, since a baseline may have other classes. A large one comes as its occupied cells. */
export class Confusion {
  #rows = new Map();

  constructor({ classes, cells, counts } = { classes: [], cells: [] }) {
    const all = cells ?? counts.flatMap((line, actual) => line.map((n, predicted) => [actual, predicted, n]));
    this.cells = all.filter(([, , n]) => n).map(([a, p, n]) => ({ actual: classes[a], predicted: classes[p], n }));
    this.wrong = this.cells.filter(({ actual, predicted }) => actual !== predicted).sort((a, b) => b.n - a.n);
    for (const { actual, predicted, n } of this.cells) {
      const own = this.#rows.get(actual) ?? { total: 0, cells: new Map() };
      this.#rows.set(actual, { total: own.total + n, cells: own.cells.set(predicted, n) });
    }
  }

  /** Of all that are actually of that class. */
  share({ actual, predicted }) {
    const own = this.#rows.get(actual);
    return own ? (own.cells.get(predicted) ?? 0) / own.total : null;
  }
}

/** Of the view, and of its baseline. */
export const confusionsOf = (view, key = "confusion") =>
  [view, view.baseline].map((one) => new Confusion(one?.detailOf(view.model)?.[key]));

export function mistakeTable(view, cells, [now, before]) {
  const rows = cells.slice(0, MOST_MISTAKES).map((cell) => {
    const names = [cell.actual, cell.predicted];
    return row(
      names,
      ...names.map((name) => classLink(view, name)),
      count(cell.n),
      change(before.share(cell), now.share(cell), percent),
    );
  });
  const rest =
    cells.length > rows.length &&
    note(`and ${count(cells.length - rows.length)} rarer ones; choose a class to see its own`);
  return [table(["Actual", "Predicted", "Count", "Of the actual"], rows), rest];
}

/** Each cell is shaded by its share of its row. Long names would look alike if cut, so columns are then numbered. */
function matrixOf(view, key) {
  const { classes, counts } = view.detailOf(view.model)[key];
  const [now, before] = confusionsOf(view, key);
  const isNumbered = classes.some((name) => name !== BACKGROUND && name.length > LONGEST_COLUMN_NAME);
  const cell = (n, actual, predicted) => {
    const [share, earlier] = [now, before].map((one) => one.share({ actual, predicted }));
    const title = isKnown(earlier) ? `${percent(earlier)} → ${percent(share)}` : undefined;
    const isShown = title && (classes.length <= 2 || Math.abs(share - earlier) >= LEAST_CHANGE_SHOWN);
    const moved = isShown && html`<small class="under">${title}</small>`;
    const style = { "--share": Math.sqrt(share ?? 0) };
    const kind = predicted === actual ? "right" : "wrong";
    return html`<td class=${kind} style=${style} title=${title}>${count(n)}${moved}</td>`;
  };
  const hasLinks = "class_curves" in view.detailOf(view.model);
  const rows = classes.map(
    (name, at) => html`
    <tr>
      <th scope="row">${hasLinks ? classLink(view, name) : className(name)}${isNumbered && ` (${at + 1})`}</th>
      ${counts[at].map((n, predicted) => cell(n, name, classes[predicted]))}
    </tr>
  `,
  );
  const top = classes.map((name, at) => html`<th scope="col">${isNumbered ? `(${at + 1})` : className(name)}</th>`);
  return scrolling(html`
    <table class="matrix" style=${{ "--classes": classes.length }}>
      <tr><td /><th colspan=${classes.length}>Predicted</th></tr>
      <tr><th class="corner">Actual</th>${top}</tr>
      ${rows}
    </table>
  `);
}

function matrixCard(view, matrix) {
  const both = confusionsOf(view);
  const isSmall = matrix.classes.length <= MOST_CLASSES_IN_MATRIX;
  const content = isSmall ? matrixOf(view, "confusion") : mistakeTable(view, both[0].wrong, both);
  const subtitle = subtitleOf(view, isSmall && view.baseline && "shares of each row");
  return card("confusion", isSmall ? "Confusion" : "Commonest mistakes", subtitle, content, backgroundNote(matrix));
}

function byClassCard(view, byClass) {
  const shareOf = (name, part, rest) => (one) => {
    const own = one.detailOf(view.model)?.class_confusion[name];
    return own?.[part] + own?.[rest] > 0 ? own[part] / (own[part] + own[rest]) : null;
  };
  const withShare = (name, part, rest) => [
    count(byClass[name][part]),
    view.baseline && html`<small class="under">${compared(view, shareOf(name, part, rest), percent)}</small>`,
  ];
  const rows = Object.entries(byClass)
    .sort(([, a], [, b]) => b.fp + b.fn - (a.fp + a.fn))
    .map(([name, { tp, tn }]) =>
      row(name, nameOf(name), count(tp), withShare(name, "fn", "tp"), withShare(name, "fp", "tn"), count(tn)),
    );
  const headings = ["Class", "Found", "Missed", "False alarms", "Rightly absent"];
  return card("confusion", "Confusion", subtitleOf(view, "most mistakes first"), table(headings, rows));
}

export function confusionCards(view) {
  const { confusion, amount_confusion, class_confusion } =
    (view.volumeOf(view.model).pairs && view.detailOf(view.model)) || {};
  return [
    confusion?.classes.length > 0 && matrixCard(view, confusion),
    amount_confusion &&
      card("amounts", "Amounts", subtitleOf(view, "summed over the pairs"), matrixOf(view, "amount_confusion")),
    class_confusion && byClassCard(view, class_confusion),
  ];
}
