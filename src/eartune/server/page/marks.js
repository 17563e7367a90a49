// Marks the words in which two texts differ.

// About three hours of speech. Memory grows with the texts' lengths, but time with their product.
export const MOST_MARKED_WORDS = 30_000;

// Each text as a fragment with marks, or null if they differ over too many words.
export function marked(texts) {
  const ids = new Map(), words = texts.map(wordsOf);
  const [a, b] = words.map(all => Int32Array.from(all, ({ key }) => ids.get(key) ?? ids.set(key, ids.size).size - 1));
  const share = (i, j) => { words[0][i].shared = words[1][j].shared = true; };
  if (!match(a, b, 0, 0, share)) return null;
  return texts.map((text, side) => {
    const fragment = new DocumentFragment();
    let done = 0;
    for (const { start, end } of words[side].filter(word => !word.shared)) {
      const mark = Object.assign(document.createElement("mark"), { textContent: text.slice(start, end) });
      fragment.append(text.slice(done, start), mark);
      done = end;
    }
    fragment.append(text.slice(done));
    return fragment;
  });
}

// As in eartune's default normalizer, what is read aloud counts: symbols, and the sign or point that starts a number.
function wordsOf(text) {
  const words = [];
  for (const { segment, index, isWordLike } of new Intl.Segmenter(undefined, { granularity: "word" }).segment(text)) {
    const startsNumber = /(^|\s)[-.]\d$/.test(text.slice(Math.max(index - 1, 0), index + 2));
    if (isWordLike || startsNumber || /[\p{S}%‰#&@]/u.test(segment)) {
      const key = segment.normalize().toLowerCase().replaceAll("’", "'").replace("−", "-");
      words.push({ key, start: index, end: index + segment.length });
    }
  }
  return words;
}

// Hirschberg's longest common subsequence. `a` starts at word `i` of its text, and `b` at word `j`.
function match(a, b, i, j, share) {
  let start = 0, n = a.length, m = b.length;
  for (; start < n && start < m && a[start] === b[start]; start++) share(i + start, j + start);
  while (n > start && m > start && a[n - 1] === b[m - 1]) share(i + --n, j + --m);
  [a, b, i, j] = [a.subarray(start, n), b.subarray(start, m), i + start, j + start];
  if (a.length * b.length > MOST_MARKED_WORDS ** 2) return false;
  if (a.length === 1 && b.includes(a[0])) share(i, j + b.indexOf(a[0]));
  if (a.length < 2 || !b.length) return true;
  const half = a.length >> 1, before = commonLengths(a.subarray(0, half), b);
  const after = commonLengths(a.subarray(half).toReversed(), b.toReversed()).reverse();
  const totals = before.map((length, at) => length + after[at]);
  const cut = totals.indexOf(totals.reduce((most, total) => Math.max(most, total)));
  return match(a.subarray(0, half), b.subarray(0, cut), i, j, share)
    && match(a.subarray(half), b.subarray(cut), i + half, j + cut, share);
}

// How many words `a` has in common with each prefix of `b`.
function commonLengths(a, b) {
  const lengths = new Int32Array(b.length + 1);
  for (const word of a) {
    for (let at = 1, diagonal = 0; at <= b.length; at++) {
      const above = lengths[at];
      lengths[at] = word === b[at - 1] ? diagonal + 1 : Math.max(above, lengths[at - 1]);
      diagonal = above;
    }
  }
  return lengths;
}
