; Numba's allocation and reference counts, in a form that LLVM can see through.
;
; Numba's own are calls into a library, with atomic counts. No value leaves the thread of its loop,
; so plain counts will do. LLVM can then keep a short-lived list, array or struct in registers.

; As in Numba's nrt.cpp: the count, the destructor and its argument, the data, its size, an allocator.
%record = type { i64, ptr, ptr, ptr, i64, ptr }

declare ptr @malloc(i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare void @NRT_MemInfo_call_dtor(ptr)

define internal void @nothing(ptr %data) alwaysinline {
  ret void
}

define internal void @release(ptr %data, i64 %size, ptr %own) alwaysinline {
  call void %own(ptr %data)
  call void @free(ptr %data)
  ret void
}

define ptr @NRT_MemInfo_new_varsize_dtor(i64 %size, ptr %own) {
  %data = call ptr @malloc(i64 %size)
  %record = call ptr @malloc(i64 48)
  %a = insertvalue %record { i64 1, ptr @release, ptr null, ptr null, i64 0, ptr null }, ptr %own, 2
  %b = insertvalue %record %a, ptr %data, 3
  store %record %b, ptr %record
  %failed = icmp eq ptr %data, null
  %found = select i1 %failed, ptr null, ptr %record
  ret ptr %found
}

define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) {
  %record = call ptr @NRT_MemInfo_new_varsize_dtor(i64 %size, ptr @nothing)
  ret ptr %record
}

define ptr @NRT_MemInfo_varsize_realloc(ptr %record, i64 %size) {
  %at = getelementptr %record, ptr %record, i32 0, i32 3
  %old = load ptr, ptr %at
  %data = call ptr @realloc(ptr %old, i64 %size)
  store ptr %data, ptr %at
  ret ptr %data
}

define ptr @NRT_MemInfo_varsize_alloc(ptr %record, i64 %size) {
  %at = getelementptr %record, ptr %record, i32 0, i32 3
  %data = call ptr @malloc(i64 %size)
  store ptr %data, ptr %at
  ret ptr %data
}

; Only a set calls this, on data that it has just replaced.
define void @NRT_MemInfo_varsize_free(ptr %record, ptr %data) {
  call void @free(ptr %data)
  ret void
}

define void @NRT_incref(ptr %record) {
  %none = icmp eq ptr %record, null
  br i1 %none, label %end, label %count
count:
  %before = load i64, ptr %record
  %after = add i64 %before, 1
  store i64 %after, ptr %record
  br label %end
end:
  ret void
}

define void @NRT_decref(ptr %record) {
  %none = icmp eq ptr %record, null
  br i1 %none, label %end, label %count
count:
  %before = load i64, ptr %record
  %after = sub i64 %before, 1
  store i64 %after, ptr %record
  %last = icmp eq i64 %after, 0
  br i1 %last, label %whose, label %end
whose:
  %fields = load %record, ptr %record
  %destructor = extractvalue %record %fields, 1
  %is_ours = icmp eq ptr %destructor, @release
  br i1 %is_ours, label %ours, label %numbas
ours:
  %own = extractvalue %record %fields, 2
  %data = extractvalue %record %fields, 3
  call void @release(ptr %data, i64 0, ptr %own)
  call void @free(ptr %record)
  br label %end
numbas:
  call void @NRT_MemInfo_call_dtor(ptr %record)
  br label %end
end:
  ret void
}
