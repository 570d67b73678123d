// Questions to the ledger. Each costs the daemon a process, so one is asked at a time, and its answer is kept.

const LEAST_SECONDS_TO_KEEP = 30;
const SECONDS_WHEN_BUSY = 3;
const MOST_KEPT = 24;

const kept = new Map();
let running = null;

async function run(key, ask, isFinal, onAnswer) {
  const [own, started] = [(running = { key, control: new AbortController() }), Date.now()];
  const outcome = await ask(own.control.signal).then(
    (answer) => ({ answer }),
    (error) => ({ error }),
  );
  if (running !== own) return;
  running = null;
  const { status } = outcome.error ?? {};
  const isPassing = status === 429 || (outcome.error && !status);
  const pause = isPassing
    ? 1000 * SECONDS_WHEN_BUSY
    : Math.max(1000 * LEAST_SECONDS_TO_KEEP, 10 * (Date.now() - started));
  const isSettled = status === 400 || (isFinal && outcome.answer);
  const answer = outcome.answer ?? (isPassing ? kept.get(key)?.answer : undefined);
  kept.delete(key);
  kept.set(key, { ...outcome, answer, until: isSettled ? Infinity : Date.now() + pause });
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  onAnswer();
}

/**
 * What is known of each question so far: its `answer`, an `error`, or neither. The others wait for the first, and are
 * given its answer. One that is no longer wanted is given up, which ends its process.
 */
export function consult(questions, onAnswer) {
  if (running && !questions.some(({ key }) => key === running.key)) {
    running.control.abort();
    running = null;
  }
  const [first] = questions;
  const askable = first && kept.get(first.key)?.answer ? questions : questions.slice(0, 1);
  const due =
    askable.find(({ key }) => !kept.has(key)) ??
    askable.find(({ key }) => !document.hidden && kept.get(key).until <= Date.now());
  if (due && !running) run(due.key, (signal) => due.ask(signal, kept.get(first.key)?.answer), due.isFinal, onAnswer);
  return Object.fromEntries(questions.map(({ name, key }) => [name, kept.get(key) ?? {}]));
}

/** Why there is no answer, as a sentence. */
export function whyUnanswered({ error }, awaited = "Reading the ledger…") {
  if (!error) return awaited;
  if (error.status === 429)
    return "The ledger is busy with other people's questions. This one will be asked again in a moment.";
  return `The ledger ${error.status === 400 ? "refused this choice" : "cannot answer"}: ${error.message}`;
}
