// A message of the playground as the `input` of a request.

import { Refusal } from "../shared/api.js";

/** A message has either `text` and `files`, or the `answers` to what the turn before it asked. */
export async function inputOf({ text, files, answers }) {
  if (answers) return answers.map(({ name, ...item }) => item);
  if (!files.length) return text;
  const words = text ? [{ type: "input_text", text }] : [];
  return [{ role: "user", content: [...words, ...(await Promise.all(files.map(filePart)))] }];
}

function filePart(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ type: "input_file", filename: file.name, file_data: reader.result });
    reader.onerror = () => reject(new Refusal(`${file.name} cannot be read. Attach it again.`));
    reader.readAsDataURL(file);
  });
}
