// The network between agents. Like TCP, a connection keeps its order, and waits out a partition.
import { NotListening } from "../../../../../dist/core/groups/network.js";
import { OfframpError } from "../../../../../dist/common/errors.js";
import { MeetRequest, MeetResponse } from "../../../../../dist/common/agents/internal.js";
import { SILENCE_MS } from "./plan.js";

const broken = (why) => new OfframpError("UNAVAILABLE", why);

/** One end of a connection. It is the product's `Pipe`. */
class End {
  agent;
  handler;
  peer;
  open = true;
  closedAt = Infinity;
  /** What it has sent that the peer has yet to read: messages, and last an `{ end, error }`. */
  outbox = [];
  #moving = false;

  constructor(network, node, dialled) {
    Object.assign(this, { network, world: network.world, node, dialled });
  }

  write(message) {
    const { world, agent } = this;
    if (!this.open || !agent.alive) return;
    const codec = this.dialled ? MeetRequest : MeetResponse;
    const copy = world.plan.encoded && message.body ? codec.decode(codec.encode(message).finish()) : message;
    this.post({ message: copy, held: agent.frozen });
    if (message.body) world.sent(this, message.body);
  }

  end(error) {
    if (!this.open || !this.agent.alive) return;
    this.close();
    if (error && this.dialled) this.dropSome();
    this.post({ end: true, error, held: this.agent.frozen });
  }

  close() {
    this.open = false;
    this.closedAt = Math.min(this.closedAt, this.world.events.now);
    this.agent?.ends.delete(this);
  }

  dropSome() {
    this.outbox.length = this.world.random.integer(0, this.outbox.length);
  }

  /** The peer gets some of what was sent, and then an error. */
  sever() {
    this.dropSome();
    this.post({ end: true, error: broken("the connection was reset") });
  }

  post(item) {
    const { world } = this;
    const delay = this.node === this.peer.node ? 0 : world.delay() + (this.peer.agent ? 0 : world.delay());
    item.due = world.events.now + delay;
    this.outbox.push(item);
    this.move();
  }

  move() {
    if (this.#moving || this.outbox.length === 0) return;
    this.#moving = true;
    const { events } = this.world;
    events.after(Math.max(0, this.outbox[0].due - events.now), () => this.#arrive());
  }

  #arrive() {
    const { network, peer, outbox } = this;
    const retry = () => {
      // The real one gives up on a stream that it has ended, and that is still not through.
      if (this.dialled && this.world.events.now > this.closedAt + SILENCE_MS) outbox.splice(0, outbox.length - 1);
      this.#arrive();
    };
    if (outbox.length > 0 && peer.open) {
      const held = outbox[0].held && this.agent.alive && this.agent.frozen;
      const cut = network.cutBetween(this.node, peer.node) ?? (!peer.agent && network.cutBetween(peer.node, this.node));
      if (cut?.loud && !peer.agent) this.#refuse(broken("no route to the host"));
      else if (held || cut || peer.node.off) return network.stalled.push(retry);
      else if (!peer.agent && !peer.node.agent.alive) this.#refuse(new NotListening("UNAVAILABLE", "refused"));
      else if (peer.agent?.alive === false) this.#refuse(broken("the connection was reset"));
      else this.#deliver(outbox.shift());
    }
    if (!peer.open) outbox.length = 0;
    this.#moving = false;
    this.move();
  }

  #refuse(error) {
    this.peer.close();
    this.agent.read(this.world.delay(), () => this.#take({ end: true, error }));
  }

  #deliver(item) {
    const { peer } = this;
    if (!peer.agent) (peer.agent = peer.node.agent).ends.add(peer);
    peer.agent.read(0, () => peer.#take(item));
  }

  #take({ message, end, error }) {
    if (!this.open) return;
    this.handler ??= this.agent.groups.answer(this);
    if (!end) return this.handler.message(message);
    this.close();
    // A gRPC server is not told why its caller went.
    this.handler.ended(this.dialled ? error : undefined);
  }
}

export class Network {
  /** Each has `blocks(from, to)`, of nodes. A dial across a `loud` one fails at once. */
  cuts = new Set();
  stalled = [];

  constructor(world) {
    this.world = world;
  }

  dial(agent, to, handler) {
    const node = this.world.nodeAt(to.address ?? to);
    const [near, far] = [new End(this, agent.node, true), new End(this, node, false)];
    Object.assign(near, { agent, handler, peer: far });
    far.peer = near;
    agent.ends.add(near);
    return near;
  }

  cutBetween(from, to) {
    for (const cut of this.cuts) if (cut.blocks(from, to)) return cut;
  }

  reset(end) {
    if (!end.peer.agent) end.agent.read(this.world.delay(), () => end.open && this.#failDial(end));
    else for (const side of [end, end.peer]) side.sever();
  }

  /** Something has changed that stalled connections may have been waiting for. */
  retry() {
    for (const work of this.stalled.splice(0)) this.world.events.after(this.world.delay(), work);
  }

  #failDial(end) {
    end.end(broken("the connection was reset"));
    end.handler.ended(broken("the connection was reset"));
  }
}
