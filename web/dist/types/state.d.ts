/** Describes a part of the page's current state. */
export interface PageState {
    /** Such as `cart`. */
    name: string;
    /** Tells the model what the value means. */
    description?: string;
}
