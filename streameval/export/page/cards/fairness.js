// How the chosen model treats the groups of each field in `fairness`.

import { card, compared, note, row, sliceOf, subtitleOf, table } from "../parts.js";
import { count, titleOf } from "../words.js";

const GAPS = ["demographic_parity_difference", "demographic_parity_ratio", "equalized_odds_difference"];
const RATES = { flagged: "Flagged", recall: "Recall", false_positive_rate: "False positive rate" };

export function fairnessCard(view) {
  const groupsOf = (one) => one.detailOf(view.model)?.fairness;
  const fields = view.monitor.headline.map(({ labels }) => labels.slice_by).filter(Boolean);
  if (!groupsOf(view) || !view.volumeOf(view.model).pairs) return null;
  const gapOf = (name, slice_by) => compared(view, (one) => one.ofModel(view.model, name, { slice_by }));
  const gaps = GAPS.map((name) => row(name, titleOf(name), ...fields.map((field) => gapOf(name, field))));
  const groups = groupsOf(view).map((group) => {
    const isIt = ({ slice_by, slice }) => slice_by === group.slice_by && slice === group.slice;
    const rates = Object.keys(RATES).map((rate) => compared(view, (one) => groupsOf(one)?.find(isIt)?.[rate]));
    return row([group.slice_by, group.slice], sliceOf(group), count(group.pairs), ...rates);
  });
  return card(
    "fairness",
    "Fairness",
    subtitleOf(view, "groups of 100 pairs or more"),
    table(["", ...fields], gaps),
    groups.length ? table(["Group", "Pairs", ...Object.values(RATES)], groups) : note("No group is that large yet."),
  );
}
