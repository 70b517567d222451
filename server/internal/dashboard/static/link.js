// The one websocket: carries every subscription, notices when it is dead, and connects again.

const quietBeforePing = 10_000;
const waitForAnswer = 8_000;

/** Doubles up to a limit, and is spread so that many pages do not come back at once. */
export const backoff = (failures, most) => Math.min(500 * 2 ** failures, most) * (0.5 + Math.random() / 2);

/** Keeps the digits of an integer that is too large for a Number. */
function parse(text) {
  if (!/:-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value);
}

/** Dispatches "up" when connected, and "down" when a connection ends or an attempt fails. Subscriptions end with their connection. */
export class Link extends EventTarget {
  isUp = false;
  #protocols;
  #socket;
  #timer;
  #heardAt = 0;
  #failures = 0;
  #lastId = 0;
  #receivers = new Map();

  constructor(token, signal) {
    super();
    const encoded = btoa(token).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
    this.#protocols = [`base64url.bearer.authorization.k8s.io.${encoded}`, 'coracle'];
    signal.addEventListener('abort', () => this.#hangUp());
    addEventListener('online', () => this.#socket || this.#connect(), { signal });
    this.#connect();
  }

  /** Starts a watch on a link that is up, and returns a function that stops it. */
  subscribe(path, receive) {
    const id = String(++this.#lastId);
    this.#receivers.set(id, receive);
    this.#send({ id, watch: path });
    return () => this.#receivers.delete(id) && this.#send({ id, stop: true });
  }

  #send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  #after(delay, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, delay);
  }

  #connect() {
    this.#socket = new WebSocket(`${location.origin.replace('http', 'ws')}/watch`, this.#protocols);
    this.#after(quietBeforePing + waitForAnswer, () => this.#fail());
    this.#socket.onclose = () => this.#fail();
    this.#socket.onmessage = ({ data }) => this.#receive(parse(data));
    this.#socket.onopen = () => {
      this.isUp = true;
      this.#heardAt = performance.now();
      this.#checkPulse();
      this.dispatchEvent(new Event('up'));
    };
  }

  #receive(event) {
    this.#heardAt = performance.now();
    this.#failures = 0;
    const receive = this.#receivers.get(event.id);
    if (event.type === 'ERROR' || event.type === 'END') this.#receivers.delete(event.id);
    receive?.(event);
  }

  // A page cannot see the server's pings, and a browser may take many minutes to give up on a silent peer.
  #checkPulse() {
    const heardAt = this.#heardAt;
    const due = heardAt + quietBeforePing - performance.now();
    if (due > 0) return this.#after(due, () => this.#checkPulse());
    this.#send({ id: 'pulse', ping: true });
    this.#after(waitForAnswer, () => (this.#heardAt === heardAt ? this.#fail() : this.#checkPulse()));
  }

  #fail() {
    this.#hangUp();
    this.#after(backoff(this.#failures++, 10_000), () => this.#connect());
    this.dispatchEvent(new Event('down'));
  }

  #hangUp() {
    clearTimeout(this.#timer);
    this.isUp = false;
    this.#receivers.clear();
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = undefined;
  }
}
