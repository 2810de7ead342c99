// Writes a looping GIF89a with one palette. Each frame holds only the pixels that changed.

const UNCHANGED = 255;
const [CLEAR, END, MOST_CODES] = [256, 257, 4096];

const ascii = (text) => [...text].map((letter) => letter.charCodeAt(0));
const word = (value) => [value & 255, value >> 8];
// Six bits of each channel.
const bucketOf = (pixel) => ((pixel >> 2) & 63) | ((pixel >> 4) & 4032) | ((pixel >> 6) & 258048);
const channels = (pixel) => [pixel & 255, (pixel >> 8) & 255, (pixel >> 16) & 255];
const distance = (a, b) => (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2;

// Again and again, the colour that is worst served joins the palette. So a thin orange path outranks one more blue.
function paletteOf(images) {
  const counts = new Map();
  for (const { data } of images) {
    const pixels = new Uint32Array(data.buffer);
    for (let at = 0; at < pixels.length; at += 5) counts.set(pixels[at], (counts.get(pixels[at]) ?? 0) + 1);
  }
  const colours = [...counts].map(([pixel, count]) => ({ rgb: channels(pixel), count, gap: 1e6 }));
  const palette = [];
  while (palette.length < UNCHANGED) {
    const { rgb } = colours.reduce((worst, colour) => (colour.count * colour.gap > worst.count * worst.gap ? colour : worst));
    palette.push(rgb);
    for (const colour of colours) colour.gap = Math.min(colour.gap, distance(colour.rgb, rgb));
  }
  return palette;
}

// LZW, in the blocks of at most 255 bytes that the format wants.
function compressed(indices, table) {
  const bytes = [];
  let [held, heldBits, codeBits, next, prefix] = [0, 0, 9, END + 1, indices[0]];
  const put = (code) => {
    held |= code << heldBits;
    for (heldBits += codeBits; heldBits >= 8; heldBits -= 8, held >>= 8) bytes.push(held & 255);
    if (next >= 1 << codeBits && codeBits < 12) codeBits++;
  };
  table.fill(0);
  put(CLEAR);
  for (let at = 1; at < indices.length; at++) {
    const entry = (prefix << 8) | indices[at];
    if (table[entry]) {
      prefix = table[entry];
      continue;
    }
    put(prefix);
    prefix = indices[at];
    if (next < MOST_CODES) table[entry] = next++;
    else {
      put(CLEAR);
      table.fill(0);
      [codeBits, next] = [9, END + 1];
    }
  }
  put(prefix);
  put(END);
  if (heldBits) bytes.push(held);
  const blocks = [8];
  for (let at = 0; at < bytes.length; at += 255) blocks.push(Math.min(255, bytes.length - at), ...bytes.slice(at, at + 255));
  return [...blocks, 0];
}

export class Gif {
  // `samples` are ImageData that show the film's colours.
  constructor(samples) {
    const { width, height } = samples[0];
    this.palette = paletteOf(samples);
    this.nearest = new Uint8Array(1 << 18).fill(UNCHANGED);
    this.palette.forEach(([red, green, blue], index) => {
      const bucket = bucketOf(red | (green << 8) | (blue << 16));
      this.nearest[bucket] = Math.min(this.nearest[bucket], index);
    });
    this.table = new Uint16Array(MOST_CODES << 8);
    this.before = new Uint32Array(width * height);
    this.size = [...word(width), ...word(height)];
    const forever = [0x21, 0xff, 11, ...ascii("NETSCAPE2.0"), 3, 1, 0, 0, 0];
    this.parts = [Uint8Array.from([...ascii("GIF89a"), ...this.size, 0xf7, 0, 0, ...this.palette.flat(), 0, 0, 0, ...forever])];
  }

  indexOf(pixel) {
    const bucket = bucketOf(pixel);
    if (this.nearest[bucket] === UNCHANGED) {
      const rgb = channels(pixel);
      const gaps = this.palette.map((colour) => distance(colour, rgb));
      this.nearest[bucket] = gaps.indexOf(Math.min(...gaps));
    }
    return this.nearest[bucket];
  }

  add({ data }, seconds) {
    const [pixels, { before }] = [new Uint32Array(data.buffer), this];
    const indices = new Uint8Array(pixels.length).fill(UNCHANGED);
    for (let at = 0; at < pixels.length; at++) if (pixels[at] !== before[at]) indices[at] = this.indexOf(pixels[at]);
    this.before = pixels;
    const timing = [0x21, 0xf9, 4, 0b101, ...word(Math.round(100 * seconds)), UNCHANGED, 0];
    this.parts.push(Uint8Array.from([...timing, 0x2c, 0, 0, 0, 0, ...this.size, 0]), Uint8Array.from(compressed(indices, this.table)));
  }

  finish() {
    return new Blob([...this.parts, Uint8Array.of(0x3b)], { type: "image/gif" });
  }
}
