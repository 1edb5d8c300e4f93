/** An element that the page always has. */
export function one<T extends Element = HTMLElement>(selector: string): T {
  return document.querySelector<T>(selector)!;
}

export function all<T extends Element = HTMLElement>(selector: string): T[] {
  return [...document.querySelectorAll<T>(selector)];
}
