/* Stands for one version of LLVM, by exporting llvm::version(). */

__attribute__((visibility("default"))) int _ZN4llvm7versionEv(void) {
  return FAKE_LLVM_VERSION;
}
