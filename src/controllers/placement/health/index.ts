// How a delivered object's health is judged, in each mode of delivery.
import { healthOf, type AnyObject, type Health, type ObjectName, type Reader } from "../../../runtime/index.js";
import type { ManifestWork } from "../api.js";
import type { Consignment } from "../delivery.js";
import { healthOfWork } from "../feedback.js";

type Delivered = Pick<Consignment, "shipment" | "manifest" | "decider">;

export const judgeOfCopy: (delivered: Delivered, read: Reader) => (copy: AnyObject) => Health = () => healthOf;

export const judgeOfWork: (
  delivered: Delivered,
  name: ObjectName,
  read: Reader,
) => (work: ManifestWork) => Health = () => healthOfWork;

/** What the agent must return for the plan's health check, beside what it returns anyway. */
export const checkedFields: (delivered: Delivered, read: Reader) => string[] = () => [];
