// A packet is the length of a JSON text, that text, and doubles. In the JSON, {"$": [start, length]} is an array of
// them.

/** @param {Uint8Array} planes The first byte of every double, then the second of each, and so on. */
function interleaved(planes) {
  const bytes = new Uint8Array(planes.length);
  const count = planes.length / 8;
  for (let plane = 0; plane < 8; plane++) {
    for (let at = 0; at < count; at++) bytes[at * 8 + plane] = planes[plane * count + at];
  }
  return bytes.buffer;
}

/**
 * @param {ArrayBuffer} buffer
 * @param {boolean} [inPlanes] A report keeps like bytes together, where they compress better.
 */
export function unpack(buffer, inPlanes = false) {
  const end = 4 + new DataView(buffer).getUint32(0, true);
  const text = new TextDecoder().decode(new Uint8Array(buffer, 4, end - 4));
  if (!text.includes('"$"')) return JSON.parse(text);
  const numbers = inPlanes ? new Float64Array(interleaved(new Uint8Array(buffer, end))) : new Float64Array(buffer, end);
  return JSON.parse(text, (_, value) =>
    Array.isArray(value?.$) ? numbers.subarray(value.$[0], value.$[0] + value.$[1]) : value,
  );
}
