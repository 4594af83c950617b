package backup

// KeyPattern matches, by the rules of path.Match, the keys of every cluster's pieces. They hold users' keys.
const KeyPattern = "*/state/*-*-*.*"
