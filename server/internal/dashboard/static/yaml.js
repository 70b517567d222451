// Writes JSON data as YAML that versions 1.1 and 1.2 both read back as the same data. In doubt, it quotes.

const plain = /^[A-Za-z_/](?:[\w./@+=(),;-]|:(?=\S)| (?=[\w(/]))*$/;
const reserved = /^(?:y|n|yes|no|on|off|true|false|null)$/i;
// Controls, and what is invisible, ends a line or turns the direction of the text.
const unprintable = /(?![ \n])[\p{C}\p{Z}]/gu;
const longestImplicitKey = 1000;

function escape(character) {
  const code = character.codePointAt(0);
  return code > 0xffff ? `\\U${code.toString(16).padStart(8, '0')}` : `\\u${code.toString(16).padStart(4, '0')}`;
}

function scalar(value) {
  if (typeof value === 'string') {
    return plain.test(value) && !reserved.test(value) ? value : JSON.stringify(value).replace(unprintable, escape);
  }
  if (value !== null && typeof value === 'object') return Array.isArray(value) ? '[]' : '{}';
  return String(value).replace(/^(-?\d+)e/, '$1.0e'); // 1.1 takes an exponent only after a point
}

/** Whether a literal block keeps the text exactly, with no indicator but "-". */
const suitsBlock = (value) =>
  typeof value === 'string' && value.includes('\n') && !/^\s| \n| $|\n\n$/.test(value) && value.search(unprintable) < 0;

const hasChildren = (value) => value !== null && typeof value === 'object' && Object.keys(value).length > 0;

function* leaf(line, value, indent) {
  if (!suitsBlock(value)) return yield { ...line, text: line.text + scalar(value) };
  yield { ...line, text: line.text + (value.endsWith('\n') ? '|' : '|-') };
  for (const text of value.replace(/\n$/, '').split('\n')) yield { lead: text && `${indent}  `, key: '', text };
}

/** The lines of a map or list. The first starts with lead, which has the dashes of the lists that it opens. */
function* children(parent, lead, indent) {
  for (const [name, value] of Object.entries(parent)) {
    if (Array.isArray(parent)) {
      yield* hasChildren(value) ? children(value, `${lead}- `, `${indent}  `) : leaf({ lead: `${lead}- `, key: '', text: '' }, value, indent);
    } else {
      yield* member(name, value, lead, indent);
    }
    lead = indent;
  }
}

function* member(name, value, lead, indent) {
  let line = { lead, key: scalar(name) };
  if (line.key.length > longestImplicitKey) {
    yield { lead: `${lead}? `, key: line.key, text: '' };
    line = { lead: indent, key: '' };
  }
  if (!hasChildren(value)) return yield* leaf({ ...line, text: ': ' }, value, indent);
  yield { ...line, text: ':' };
  const inner = Array.isArray(value) ? indent : `${indent}  `;
  yield* children(value, inner, inner);
}

/** An object's lines, each as a lead, a key and the text after it. */
export const yamlLines = (object) => [...children(object, '', '')];
