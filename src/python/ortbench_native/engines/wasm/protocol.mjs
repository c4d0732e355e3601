// The worker protocol's frames and messages; docs/architecture.md describes them.
import fs from "node:fs";

const MAGIC = "OBN1";
const HEADER_BYTES = 12;

export class Message {
  constructor(buffer) {
    this.fields = new Map();
    for (let at = 0; at < buffer.length; ) {
      const keyEnd = at + 1 + buffer[at];
      const key = buffer.toString("utf8", at + 1, keyEnd);
      at = keyEnd + 8 + Number(buffer.readBigUInt64LE(keyEnd));
      if (!this.fields.has(key)) this.fields.set(key, []);
      this.fields.get(key).push(buffer.subarray(keyEnd + 8, at));
    }
  }

  all(key) {
    return this.fields.get(key) ?? [];
  }

  texts(key) {
    return this.all(key).map(String);
  }

  text(key) {
    return this.texts(key)[0];
  }

  integers(key) {
    const [bytes = Buffer.alloc(0)] = this.all(key);
    return Array.from({ length: bytes.length / 8 }, (_, i) => Number(bytes.readBigInt64LE(8 * i)));
  }

  // A field that is missing counts as 0.
  integer(key) {
    return this.integers(key)[0] ?? 0;
  }

  messages(key) {
    return this.all(key).map((bytes) => new Message(bytes));
  }
}

export function integers(numbers) {
  return BigInt64Array.from(numbers, (number) => BigInt(Math.round(number)));
}

function encodeValue(value) {
  if (typeof value === "string") return Buffer.from(value);
  if (typeof value === "number") return encodeValue(integers([value]));
  if (ArrayBuffer.isView(value)) return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return encode(value);
}

// An array is encoded by repeating its key, and an object as a nested message.
function encode(fields) {
  const parts = [];
  for (const [key, values] of Object.entries(fields)) {
    for (const value of Array.isArray(values) ? values : [values]) {
      const bytes = encodeValue(value);
      parts.push(Buffer.of(key.length), Buffer.from(key), encodeValue(bytes.length), bytes);
    }
  }
  return Buffer.concat(parts);
}

// Returns null once the parent has closed our input.
function readBytes(count) {
  const buffer = Buffer.alloc(count);
  for (let done = 0; done < count; ) {
    const read = fs.readSync(0, buffer, done, Math.min(count - done, 2 ** 30));
    if (read === 0) return null;
    done += read;
  }
  return buffer;
}

export function receive() {
  const header = readBytes(HEADER_BYTES);
  const content = header && readBytes(Number(header.readBigUInt64LE(MAGIC.length)));
  return content && new Message(content);
}

export function send(fields) {
  const content = encode(fields);
  const frame = Buffer.concat([Buffer.from(MAGIC), encodeValue(content.length), content]);
  for (let done = 0; done < frame.length; ) {
    done += fs.writeSync(1, frame, done, Math.min(frame.length - done, 2 ** 30));
  }
}
