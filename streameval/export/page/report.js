// A post-mortem or a backtest: the page's own cards, drawn from the figures that the file holds.

import { findingBanners, judgeNotes } from "./cards/findings.js";
import { historyChart } from "./cards/history.js";
import { cardsOfChoice } from "./cards/index.js";
import { html, render } from "./libraries.js";
import { card, choice, choices, nameOf, note, segmentOf } from "./parts.js";
import { currentPlace, focusOnSought, go } from "./place.js";
import { baselineWords, modelChoices, noticeBanners, unknownBanner } from "./scope.js";
import { VOLUME } from "./series.js";
import { View } from "./view.js";
import { ZONE, counted, fullTitleOf, spanOf, timeOf } from "./words.js";

const MOST_UNFOLDED = 8;
const figures = JSON.parse(document.getElementById("figures").textContent);

function periodWords({ period: { from, to } }) {
  if (!to) return "All the records";
  return `${from ? spanOf(from, to) : `Up to ${timeOf(to)}`} (${new Date(1000 * to).getFullYear()}, ${ZONE})`;
}

function tally({ findings: all }) {
  const pages = all.filter(({ severity }) => severity === "critical").length;
  return `${counted(pages, "page")} and ${counted(all.length - pages, "warning")}`;
}

const findings = (view, most) => html`
  <div id="findings" class="findings">${findingBanners(view, most)}<div class="asides">${judgeNotes(view)}</div></div>
`;

function postMortem(view) {
  const where = figures.where.length > 0 && [", where ", segmentOf(figures.where)];
  return html`
    ${findings(view, MOST_UNFOLDED)}
    <section id="choices" tabindex="-1">
      <div class="controls">${modelChoices(view)}</div>
      <p id="scope"><span><b>${periodWords(view)}${where}</b> ${baselineWords(view)}</span></p>
      ${noticeBanners(view)}
    </section>
    ${unknownBanner(view)}
    ${cardsOfChoice(view)}
  `;
}

function backtest(view) {
  const windowLink = (window) => choice(window, view.link({ window }), window === view.window, window);
  const chartCard = (shown, at) => {
    const chart = historyChart(view, shown);
    return chart && card(`history-${at}`, fullTitleOf(shown), `over ${view.window}`, chart);
  };
  return html`
    ${findings(view, Infinity)}
    <section id="choices" tabindex="-1">
      <div class="controls">${choices("Window", figures.windows.map(windowLink))}${modelChoices(view)}</div>
      ${note("Red marks a page, and amber a warning, from when its fault began.")}
      ${noticeBanners(view)}
    </section>
    <div id="causes" class="cards">${[...figures.headline, VOLUME].map(chartCard)}</div>
  `;
}

function draw() {
  const isBacktest = figures.report === "backtest";
  const view = new View(figures, {
    window: figures.windows.at(-2) ?? figures.windows[0],
    ...currentPlace(),
    where: [],
  });
  const page = html`
    <header>
      <div>
        <h1>${isBacktest ? "Backtest" : "Post-mortem"} of ${nameOf(figures.monitor)}</h1>
        <div id="state">${periodWords(view)} · <b>${tally(view)}</b></div>
      </div>
    </header>
    <main class="report">${isBacktest ? backtest(view) : postMortem(view)}</main>
  `;
  render(page, document.getElementById("page"));
  focusOnSought();
}

// In a notebook's frame, a link would otherwise lead to the notebook's own address.
document.addEventListener("click", (event) => {
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href) return;
  event.preventDefault();
  go(href);
});
addEventListener("hashchange", draw);
draw();
