// One queue of one rank, at the agent that holds its session.
import type { Failure } from "../../../common/api.js";

export interface Post {
  readonly ticket: number;
  readonly entries: number;
  outcome?: { error: Failure | undefined };
}

interface Waiter {
  readonly posts: readonly Post[];
  /** The index of the first post that may still be pending. */
  next: number;
  readonly done: (error: Failure | undefined) => void;
}

export class Queue {
  /** Entries in use. */
  used = 0;
  /** The posts that no wait has reported yet, oldest first. */
  posts: Post[] = [];
  private readonly waiters = new Set<Waiter>();

  add(post: Post): void {
    this.posts.push(post);
    this.used += post.entries;
  }

  finish(post: Post, error: Failure | undefined): void {
    post.outcome = { error };
    for (const waiter of this.waiters) this.checkWaiter(waiter);
  }

  /**
   * Calls `done` with the first failure, if any, once all current posts have finished. Returns a function that cancels
   * the wait and frees no entries.
   */
  wait(done: Waiter["done"]): () => boolean {
    const waiter = { posts: [...this.posts], next: 0, done };
    this.waiters.add(waiter);
    this.checkWaiter(waiter);
    return () => this.waiters.delete(waiter);
  }

  private checkWaiter(waiter: Waiter): void {
    const { posts } = waiter;
    while (posts[waiter.next]?.outcome) waiter.next++;
    if (waiter.next < posts.length) return;
    this.waiters.delete(waiter);
    const last = posts.at(-1)?.ticket ?? -1;
    this.posts = this.posts.filter(({ ticket }) => ticket > last);
    this.used = this.posts.reduce((sum, { entries }) => sum + entries, 0);
    waiter.done(posts.find(({ outcome }) => outcome!.error)?.outcome!.error);
  }
}
