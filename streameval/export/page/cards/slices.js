// Every slice of the chosen model, before and now.

import { card, change, flag, linkTo, nameOf, row, sliceOf, table } from "../parts.js";
import { badness, count, figure, fullTitleOf, isKnown } from "../words.js";
import { whereOf } from "./findings.js";

const isSameSlice = (a, b) => a.slice_by === b.slice_by && a.slice === b.slice;

/** A slice that has always been bad explains no fall, so the order is by how much each has lost, over all its pairs. */
function rank(slice, title) {
  const { name, before, now } = slice.figures.find((one) => fullTitleOf(one) === title) ?? {};
  const lost = isKnown(before) && isKnown(now) ? (badness(name, now) - badness(name, before)) * slice.pairs : 0;
  return { lost, badness: isKnown(now) ? badness(name, now) : -Number.MAX_VALUE };
}

function troubleOf(view, slice) {
  const findings = view.findings.filter(({ model }) => model === view.model);
  if (findings.some(({ suspects }) => suspects.some((suspect) => isSameSlice(suspect, slice)))) return "suspect";
  return findings.some((finding) => isSameSlice(finding, slice)) ? "finding" : "";
}

function nameCell(view, slice) {
  const where = [...new Set([...view.place.where, ...whereOf(slice)])];
  const isLink = !view.isReport && where.length > view.place.where.length;
  const name = isLink ? linkTo("choices", view.link({ where }), sliceOf(slice)) : sliceOf(slice);
  return [name, slice.trouble && [" ", flag("warning", slice.trouble)]];
}

export function sliceCard(view) {
  const slices = view.own("slices");
  if (!slices.length || !view.monitor.has_labels) return null;
  const leading = fullTitleOf(view.leadingFigure);
  const known = slices.flatMap(({ figures }) => figures.filter(({ before, now }) => isKnown(before ?? now)));
  const titles = view.monitor.headline.map(fullTitleOf).filter((one) => known.some((own) => fullTitleOf(own) === one));
  titles.sort((a, b) => (b === leading) - (a === leading));
  const ranked = slices
    .map((slice) => ({ ...slice, ...rank(slice, titles[0]), trouble: troubleOf(view, slice) }))
    .sort((a, b) => Boolean(b.trouble) - Boolean(a.trouble) || b.lost - a.lost || b.badness - a.badness);
  const rows = ranked.map((one) => {
    const cells = titles.map((title, at) => {
      const { before, now } = one.figures.find((own) => fullTitleOf(own) === title) ?? {};
      return change(before, now, figure, at === 0 && one.trouble && one.lost > 0);
    });
    return row([one.slice_by, one.slice], nameCell(view, one), ...cells, count(one.pairs));
  });
  const hasBefore = known.some(({ before }) => isKnown(before));
  const order = hasBefore ? "baseline → now, the largest loss first" : "worst first; there is no baseline";
  const subtitle = [nameOf(view.model), ` · all ${rows.length}, ${order}`];
  return card("slices", "Slices", subtitle, table(["Slice", ...titles, "Pairs"], rows));
}
