// Every card, in the order of the page. To add one, write a function from a View to `card(…)`, and list it here.
// It gives nothing if the view lacks its figures. `compared` in parts.js puts a figure beside its baseline.

import { html } from "../libraries.js";
import { boxErrorCard } from "./boxes.js";
import { classCards } from "./classes.js";
import { comparisonCard } from "./comparison.js";
import { confusionCards } from "./confusion.js";
import { curveCards } from "./curves.js";
import { exampleCard } from "./examples.js";
import { fairnessCard } from "./fairness.js";
import { featureCard } from "./features.js";
import { closedFindingCard, periodFindingCard } from "./findings.js";
import { headlineTiles } from "./headline.js";
import { historyCard } from "./history.js";
import { cutoffCard, errorCard, forecastCard, projectedCard, unlabelledCard } from "./measures.js";
import { segmentCard } from "./segments.js";
import { sliceCard } from "./slices.js";
import { joinCard, rejectionCard, sourceCard } from "./streams.js";
import { costCard, wantedCard } from "./thresholds.js";

/** The post-mortem has these too. */
const OF_THE_CHOICE = {
  headline: [headlineTiles],
  causes: [historyCard, periodFindingCard, boxErrorCard, segmentCard, sliceCard, featureCard, exampleCard],
  charts: [curveCards, costCard, wantedCard, confusionCards, classCards, errorCard, forecastCard, cutoffCard],
  tables: [fairnessCard, comparisonCard, projectedCard, unlabelledCard],
};
const OF_THE_PRESENT = { records: [closedFindingCard, joinCard, sourceCard, rejectionCard] };

function sections(cardsById, view) {
  return Object.entries(cardsById).map(
    ([id, cards]) => html`<div key=${id} id=${id} class="cards">${cards.map((one) => one(view))}</div>`,
  );
}

export const cardsOfChoice = (view) => sections(OF_THE_CHOICE, view);
export const cardsOfPresent = (live) => sections(OF_THE_PRESENT, live);
