// The arguments are onnxruntime-web's folder, the model, the seconds to time, and the inputs.
import { createRequire } from "node:module";

import { medianNs } from "./web.mjs";

const [folder, model, seconds, ...inputs] = process.argv.slice(2);
const ort = createRequire(`${folder}/package.json`)("onnxruntime-web");
console.log(await medianNs(ort, model, Number(seconds), inputs));
