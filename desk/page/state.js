// All that the page knows. Drawing reads it and changes nothing in it.

/** What the user has chosen lives in the address, so that a reload or a link brings it back. */
const CHOICES = { id: "", day: "", range: "24 h", find: "", filter: "all", sort: "stake", order: "down" };

export const state = {
  ...CHOICES,
  /** The server's last answers. `record` may be of another subject, until that one's arrives. */
  fleet: null,
  subject: null,
  record: null,
  answeredAt: 0,
  /** Why the server gives nothing. */
  problem: null,
  /** While the user must sign in: `{ reason, provider, isShown }`. */
  signIn: null,
  /** What came of the last action: `{ id, text, isBad }`. */
  outcome: null,
  /** The pointer's place in the chart. */
  pointerX: null,
};

export function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, usual] of Object.entries(CHOICES)) state[name] = given.get(name) ?? usual;
}

/** Replaces the address, so that the tab's history keeps no names once their reader has signed out. */
export function choose(changes) {
  Object.assign(state, changes);
  const chosen = Object.keys(CHOICES).filter((name) => state[name] !== CHOICES[name]);
  const hash = String(new URLSearchParams(chosen.map((name) => [name, state[name]])));
  history.replaceState(null, "", location.pathname + (hash && `#${hash}`));
}

/** The server's time: the browser's own may be wrong, or the server may be replaying. */
export const now = () => Date.parse(state.fleet.now) + Date.now() - state.answeredAt;

export const marketOf = ({ market_id: id }) => state.fleet.markets.find((market) => market.id === id);
