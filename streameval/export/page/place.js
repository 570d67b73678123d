// What is on show. It is kept in the URL's fragment, so that a copied link opens the same view.

const lastPlaces = new Map();
let sought = null;

/** In quotes, if the value would otherwise be read as something else. */
export function conditionOf({ slice_by, slice }) {
  return `${slice_by}=${/^$|^[\s=<>'"]|\s$/.test(slice) ? `"${slice}"` : slice}`;
}

/** The slice that the conditions amount to, if they are one value of one of those fields. */
export function sliceIn(where, fields) {
  const [, slice_by, value] = (where.length === 1 && /^\s*([^=<>!]+?)\s*==?(.+)$/s.exec(where[0])) || [];
  return fields.includes(slice_by) ? { slice_by, slice: value.trim().replace(/^(['"])(.*)\1$/s, "$2") } : null;
}

/** `where` is a list. A link may also name a slice by `slice_by` and `slice`. */
export function currentPlace() {
  const keys = new URLSearchParams(location.hash.slice(1));
  const { slice_by, slice, ...place } = Object.fromEntries([...keys].filter(([, value]) => value));
  const ofSlice = slice_by && slice ? [conditionOf({ slice_by, slice })] : [];
  return { ...place, where: [...keys.getAll("where").filter(Boolean), ...ofSlice] };
}

export function queryOf(keys) {
  const pairs = Object.entries(keys).flatMap(([key, values]) => [values ?? []].flat().map((value) => [key, value]));
  return String(new URLSearchParams(pairs)).replaceAll("%3A", ":");
}

/** Its keys have one order, so a link that is followed comes to the hash that it named. */
export function hashOf({ monitor, window, model, from, to, where, ...rest }) {
  return `#${queryOf({ monitor, window, model, from, to, where, ...rest })}`;
}

/** Writes down what the page chose for the reader, so that the next refresh cannot choose otherwise. */
export function pin(place) {
  lastPlaces.set(place.monitor, place);
  if (location.hash !== hashOf(place)) history.replaceState(null, "", hashOf(place));
}

export const linkToMonitor = (monitor) => hashOf(lastPlaces.get(monitor) ?? { monitor });

export function go(href) {
  location.hash = href;
}

/** The element of that id gets the focus once the link's view is drawn. */
export function seek(id, href) {
  sought = { id, href };
  if (href === location.hash) focusOnSought();
}

export function focusOnSought() {
  const element = sought?.href === location.hash && document.getElementById(sought.id);
  if (!element) return;
  sought = null;
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: "nearest" });
}
