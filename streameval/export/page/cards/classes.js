// Every class of the chosen model, and the confusions of one.

import { card, change, nameOf, note, row, subtitleOf, table } from "../parts.js";
import { count } from "../words.js";
import {
  BACKGROUND,
  Confusion,
  MOST_CLASSES_IN_MATRIX,
  backgroundNote,
  classLink,
  className,
  confusionsOf,
  mistakeTable,
} from "./confusion.js";

const FIGURES = { precision: "Precision", recall: "Recall", f1: "F1" };

/** The true positives, false positives and false negatives of each class. */
function talliesOf({ confusion, class_confusion } = {}) {
  if (!confusion) return Object.entries(class_confusion ?? {});
  const tallies = new Map(confusion.classes.map((name) => [name, { tp: 0, fp: 0, fn: 0 }]));
  for (const { actual, predicted, n } of new Confusion(confusion).cells) {
    tallies.get(actual)[actual === predicted ? "tp" : "fn"] += n;
    if (actual !== predicted) tallies.get(predicted).fp += n;
  }
  return [...tallies];
}

/** Counts stand in for absent gauges, so that no class is left out. Gauges lead: a detector's match class by class. */
function classesOf(view, model) {
  const [support, precision, recall, f1] = ["support", ...Object.keys(FIGURES)].map((name) => {
    const samples = view.all(`class_${name}`, { window: view.window, model });
    return new Map(samples.map(({ labels, value }) => [labels.class, value]));
  });
  const share = (part, whole) => (whole ? part / whole : null);
  return talliesOf(view.detailOf(model))
    .filter(([name, { tp, fp, fn }]) => tp + fp + fn > 0 && (name !== BACKGROUND || support.has(name)))
    .map(([name, { tp, fp, fn }]) => ({
      name,
      labels: support.get(name) ?? tp + fn,
      precision: precision.get(name) ?? share(tp, tp + fp),
      recall: recall.get(name) ?? share(tp, tp + fn),
      f1: f1.get(name) ?? share(2 * tp, 2 * tp + fp + fn),
    }))
    .sort((a, b) => a.f1 - b.f1 || b.labels - a.labels);
}

function oneClassCard(view, matrix, name) {
  const both = confusionsOf(view);
  const cells = both[0].wrong.filter(({ actual, predicted }) => actual === name || predicted === name);
  const content = cells.length ? mistakeTable(view, cells, both) : note("It has no mistake here.");
  const subtitle = subtitleOf(view, !view.place.class && "the worst class; choose another under Classes");
  return card("class", ["Mistakes of ", className(name)], subtitle, content, backgroundNote(matrix));
}

export function classCards(view) {
  const { confusion, class_confusion, class_curves } = view.detailOf(view.model) ?? {};
  if (!class_curves || !(confusion || class_confusion) || !view.volumeOf(view.model).pairs) return null;
  const classes = classesOf(view, view.model);
  const earlier = new Map(view.baseline ? classesOf(view.baseline, view.model).map((one) => [one.name, one]) : []);
  const rows = classes.map((one) => {
    const figures = Object.keys(FIGURES).map((key) => change(earlier.get(one.name)?.[key], one[key]));
    return row(one.name, confusion ? classLink(view, one.name) : nameOf(one.name), count(one.labels), ...figures);
  });
  const chosen =
    view.place.class ?? (confusion?.classes.length > MOST_CLASSES_IN_MATRIX ? classes[0]?.name : undefined);
  return [
    card(
      "classes",
      "Classes",
      subtitleOf(view, `all ${rows.length}, worst first`),
      table(["Class", "Labels", ...Object.values(FIGURES)], rows),
    ),
    confusion && chosen !== undefined && oneClassCard(view, confusion, chosen),
  ];
}
