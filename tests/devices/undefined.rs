//! Each kind of undefined behaviour that the interpreter reports, beside its nearest well-defined twin.

use tegula::runtime::{CpuOptions, DType, Device, Error, ErrorKind, args};

use crate::support::{assert_says, kernel};

/// The body starts on this line. `%all` points at the first 8 of the 12 elements of `%p`.
const BODY_LINE: usize = 12;

fn run(device: &Device, blocks: u32, body: &str) -> Result<Vec<i32>, Error> {
    let text = format!(
        "global constant @fixed <i32: 7> : tile<1xi32>
        entry @k(%p: tile<ptr<i32>>, %q: tile<ptr<i32>>) {{
          %block, %y, %z = get_tile_block_id : tile<i32>
          %zero = constant <i32: 0> : tile<i32>
          %one = constant <i32: 1> : tile<i32>
          %lanes = iota : tile<8xi32>
          %p1 = reshape %p : tile<ptr<i32>> -> tile<1xptr<i32>>
          %p8 = broadcast %p1 : tile<1xptr<i32>> -> tile<8xptr<i32>>
          %all = offset %p8, %lanes : tile<8xptr<i32>>, tile<8xi32> -> tile<8xptr<i32>>
          %short = make_tensor_view %q, shape = [5], strides = [1] : tensor_view<5xi32, strides=[1]>
          %view = make_partition_view %short : {VIEW}
          {body}
          return
        }}"
    );
    let (p, q) = (device.zeros(DType::I32, &[12])?, device.zeros(DType::I32, &[5])?);
    kernel(device, &text).launch_checked([blocks, 1, 1], &args![&p, &q])?;
    p.to_vec()
}

const VIEW: &str = "partition_view<tile=(8), tensor_view<5xi32, strides=[1]>>";
const STORE: &str = ": tile<8xptr<i32>>, tile<8xi32> -> token";
const STORE_ONE: &str = ": tile<ptr<i32>>, tile<i32> -> token";
const LOAD_ONE: &str = ": tile<ptr<i32>> -> tile<i32>, token";

#[track_caller]
fn always_reported(blocks: u32, body: &str, parts: &[&str]) {
    let error = run(&Device::cpu(), blocks, body).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault);
    assert_says(error, parts);
}

#[track_caller]
fn reported_by_check(blocks: u32, body: &str, parts: &[&str]) {
    run(&Device::cpu(), blocks, body).unwrap();
    assert_says(run(&Device::cpu_checked(), blocks, body).unwrap_err(), parts);
}

#[track_caller]
fn clean(blocks: u32, body: &str) -> Vec<i32> {
    run(&Device::cpu_checked(), blocks, body).unwrap()
}

#[test]
fn an_access_out_of_bounds_names_op_line_block_and_element() {
    let body = format!(
        "%b1 = reshape %block : tile<i32> -> tile<1xi32>
        %b8 = broadcast %b1 : tile<1xi32> -> tile<8xi32>
        %moved = offset %all, %b8 : tile<8xptr<i32>>, tile<8xi32> -> tile<8xptr<i32>>
        %t = store_ptr_tko weak %moved, %lanes {STORE}"
    );
    let line = format!("test.mlir:{}:", BODY_LINE + 3);
    always_reported(
        40,
        &body,
        &[
            &line,
            "`store_ptr_tko`",
            "out of bounds",
            "byte 48 of a buffer of 48",
            "element [7]",
            "block (5, 0, 0)",
        ],
    );
}

#[test]
fn a_misaligned_access_is_reported() {
    let body = format!(
        "%bytes = ptr_to_ptr %p : tile<ptr<i32>> -> tile<ptr<i8>>
        %odd = offset %bytes, %one : tile<ptr<i8>>, tile<i32> -> tile<ptr<i8>>
        %word = ptr_to_ptr %odd : tile<ptr<i8>> -> tile<ptr<i32>>
        %v, %t = load_ptr_tko weak %word {LOAD_ONE}"
    );
    always_reported(1, &body, &["misaligned", "byte 1 of"]);
}

#[test]
fn constants_slices_steps_and_dead_scratch_are_guarded() {
    let write =
        format!("%g = get_global @fixed : tile<ptr<i32>>\n%t = store_ptr_tko weak %g, %one {STORE_ONE}");
    always_reported(1, &write, &["constant global"]);
    always_reported(
        3,
        "%half = extract %lanes[%block] : tile<8xi32> -> tile<4xi32>",
        &["index 2 is out of bounds"],
    );
    always_reported(1, "for %i in (%zero to %one, step %block) : tile<i32> { continue }", &["the step is 0"]);
    let escaped = format!(
        "%dead = loop : tile<ptr<i32>> {{
          %a = alloca num_elem = 4, alignment = 4 : tile<ptr<i32>>
          break %a : tile<ptr<i32>>
        }}
        %v, %t = load_ptr_tko weak %dead {LOAD_ONE}"
    );
    always_reported(1, &escaped, &["in no buffer"]);
}

#[test]
fn slower_work_takes_more_steps() {
    let finishes = |op, check| {
        let mut options = CpuOptions::default();
        (options.step_limit, options.check) = (120, check);
        let body = format!("%x = constant <f32: 1.0> : tile<512xf32> %result = {op} %x : tile<512xf32>");
        run(&Device::cpu_with(options), 1, &body).is_ok()
    };
    assert_eq!(
        [finishes("sqrt", false), finishes("sin", false), finishes("sqrt", true)],
        [true, false, false]
    );
}

#[test]
fn the_step_limit_ends_an_endless_loop() {
    let mut options = CpuOptions::default();
    options.step_limit = 10_000;
    assert_says(
        run(&Device::cpu_with(options), 4, "loop { continue }").unwrap_err(),
        &["limit of 10000 steps"],
    );
}

#[test]
fn false_assumptions_are_reported() {
    let assume = |fact: &str| format!("%a = assume {fact}, %lanes : tile<8xi32>");
    reported_by_check(1, &assume("div_by<2>"), &["1 is no multiple of 2", "element [1]"]);
    reported_by_check(1, &assume("div_by<8, every 4 along 0>"), &["4 is no multiple of 8"]);
    reported_by_check(1, &assume("bounded<0, 6>"), &["7 is above 6"]);
    reported_by_check(1, &assume("same_elements<[2]>"), &["1 is in a run of 0"]);
    clean(1, &assume("div_by<4, every 4 along 0>"));
    clean(1, "%a = assume div_by<16, every 4 along 0>, %all : tile<8xptr<i32>>");
}

#[test]
fn the_stride_of_an_extent_of_one_may_be_said_to_be_anything() {
    let view = |extent: u32| {
        format!(
            "%a = assume div_by<4>, %one : tile<i32>
            %t = make_tensor_view %p, shape = [{extent}], strides = [%a] : tile<i32> -> tensor_view<{extent}xi32, strides=[?]>"
        )
    };
    clean(1, &view(1));
    reported_by_check(1, &view(2), &["1 is no multiple of 4"]);
}

#[test]
fn broken_overflow_promises_are_reported() {
    let add = |promise: &str| {
        format!(
            "%big = constant <i32: 2147483645> : tile<8xi32>\n%s = addi %big, %lanes overflow<{promise}> : tile<8xi32>"
        )
    };
    reported_by_check(1, &add("no_signed_wrap"), &["`addi`", "no signed wrap", "element [3]"]);
    clean(1, &add("no_unsigned_wrap"));
    reported_by_check(
        1,
        "%d = subi %zero, %one overflow<no_unsigned_wrap> : tile<i32>",
        &["no unsigned wrap"],
    );
}

#[test]
fn an_unpadded_lane_is_reported_only_when_it_reaches_memory() {
    let load = format!("%v, %r = load_view_tko weak %view[%zero] : {VIEW}, tile<i32> -> tile<8xi32>, token");
    let stored =
        format!("{load}\n%w = addi %v, %lanes : tile<8xi32>\n%t = store_ptr_tko weak %all, %w {STORE}");
    let origin = format!("note: test.mlir:{BODY_LINE}:");
    reported_by_check(1, &stored, &["reaches memory is undefined", "element [5]", &origin, "no padding"]);
    let selected = format!(
        "{load}
        %five = constant <i32: 5> : tile<8xi32>
        %inside = cmpi less_than %lanes, %five, signed : tile<8xi32> -> tile<8xi1>
        %w = select %inside, %v, %lanes : tile<8xi1>, tile<8xi32>
        %t = store_ptr_tko weak %all, %w {STORE}"
    );
    assert_eq!(clean(1, &selected)[..8], [0, 0, 0, 0, 0, 5, 6, 7]);
    let summed = format!(
        "{load}
        %sum = reduce %v dim=0 identities=[0 : i32] : tile<8xi32> -> tile<i32> (%a: tile<i32>, %b: tile<i32>) {{
          %c = addi %a, %b : tile<i32>
          yield %c : tile<i32>
        }}
        %t = store_ptr_tko weak %p, %sum {STORE_ONE}"
    );
    reported_by_check(1, &summed, &["reaches memory is undefined"]);
}

#[test]
fn a_division_by_zero_is_reported_when_it_is_used() {
    let quotient = "%d = divi %lanes, %lanes signed : tile<8xi32>";
    clean(1, quotient);
    reported_by_check(
        1,
        &format!("{quotient}\n%t = store_ptr_tko weak %all, %d {STORE}"),
        &["element [0]", "division by zero"],
    );
}

#[test]
fn accesses_that_no_token_orders_are_reported() {
    let body = |token: &str| {
        format!(
            "%t = store_ptr_tko weak %all, %lanes {STORE}\n%v, %r = load_ptr_tko weak %p {token} {LOAD_ONE}"
        )
    };
    reported_by_check(
        1,
        &body(""),
        &["no token orders this read after an earlier write", "note:", "the other write"],
    );
    clean(1, &body("token=%t"));
    reported_by_check(
        1,
        &format!("%t = store_ptr_tko weak %p8, %lanes {STORE}"),
        &["different values to one address"],
    );
}

#[test]
fn races_between_blocks_are_reported_unless_release_and_acquire_order_them() {
    reported_by_check(
        2,
        &format!("%t = store_ptr_tko weak %p, %block {STORE_ONE}"),
        &["races with a write by block (0, 0, 0)"],
    );
    let locked = |take: &str, give: &str| {
        format!(
            "%old, %held = atomic_rmw_tko {take} %q, xchg, %one : tile<ptr<i32>>, tile<i32> -> tile<i32>, token
            %v, %r = load_ptr_tko weak %p token=%held {LOAD_ONE}
            %w = addi %v, %one : tile<i32>
            %t = store_ptr_tko weak %p, %w token=%r {STORE_ONE}
            %was, %free = atomic_rmw_tko {give} %q, xchg, %zero token=%t : tile<ptr<i32>>, tile<i32> -> tile<i32>, token"
        )
    };
    assert_eq!(clean(3, &locked("acquire device", "release device"))[0], 3);
    reported_by_check(3, &locked("relaxed device", "release device"), &["this read races with a write"]);
    reported_by_check(3, &locked("acquire device", "relaxed device"), &["this read races with a write"]);
    reported_by_check(3, &locked("acquire tl_blk", "release tl_blk"), &["races with a write"]);
}

#[test]
fn the_first_write_to_a_buffer_races_with_earlier_reads() {
    let body = |token: &str| {
        format!(
            "%v, %r = load_ptr_tko weak %all : tile<8xptr<i32>> -> tile<8xi32>, token\n%t = store_ptr_tko weak %p, %one {token} {STORE_ONE}"
        )
    };
    reported_by_check(1, &body(""), &["no token orders this write after an earlier read"]);
    clean(1, &body("token=%r"));
}

#[test]
fn spaced_accesses_race_only_where_they_meet() {
    let after_every_third = |element: u32| {
        let view = "partition_view<tile=(8), tensor_view<4xi32, strides=[3]>>";
        format!(
            "%thirds = make_tensor_view %p, shape = [4], strides = [3] : tensor_view<4xi32, strides=[3]>
            %spaced = make_partition_view %thirds : {view}
            %at = constant <i32: {element}> : tile<i32>
            %other = offset %p, %at : tile<ptr<i32>>, tile<i32> -> tile<ptr<i32>>
            %t = store_ptr_tko weak %other, %one {STORE_ONE}
            %u = store_view_tko weak %lanes, %spaced[%zero] : tile<8xi32>, {view}, tile<i32> -> token"
        )
    };
    assert_eq!(clean(1, &after_every_third(7))[..10], [0, 0, 0, 1, 0, 0, 2, 1, 0, 3]);
    reported_by_check(1, &after_every_third(6), &["no token orders this write", "element [2]"]);
}

#[test]
fn a_false_promise_to_be_in_bounds_is_reported() {
    let store = |promise: bool| {
        format!(
            "%t = store_view_tko weak %lanes, %view[%zero] inbounds = [{promise}] : tile<8xi32>, {VIEW}, tile<i32> -> token"
        )
    };
    reported_by_check(1, &store(true), &["`store_view_tko`", "position 5 of 5", "promise to be in bounds"]);
    clean(1, &store(false));
}

/// Each block writes its number, meets `expected` blocks at a barrier, and then runs `after`.
fn barrier(expected: u32, after: &str) -> String {
    const ATOMIC: &str = ": tile<ptr<i32>>, tile<i32> -> tile<i32>, token";
    format!(
        "%own = offset %p, %block : tile<ptr<i32>>, tile<i32> -> tile<ptr<i32>>
        %wrote = store_ptr_tko weak %own, %block {STORE_ONE}
        %before, %arrived = atomic_rmw_tko release device %q, add, %one token=%wrote {ATOMIC}
        %expected = constant <i32: {expected}> : tile<i32>
        %met = loop iter_values(%last = %arrived) : token -> token {{
          %count, %seen = atomic_rmw_tko acquire device %q, add, %zero token=%last {ATOMIC}
          %done = cmpi equal %count, %expected, signed : tile<i32> -> tile<i1>
          if %done {{ break %seen : token }}
          continue %seen : token
        }}
        {after}"
    )
}

#[test]
fn a_block_may_wait_for_later_ones() {
    let add_the_last = format!(
        "%three = constant <i32: 3> : tile<i32>
        %four = constant <i32: 4> : tile<i32>
        %from = offset %p, %three : tile<ptr<i32>>, tile<i32> -> tile<ptr<i32>>
        %to = offset %own, %four : tile<ptr<i32>>, tile<i32> -> tile<ptr<i32>>
        %v, %r = load_ptr_tko weak %from token=%met {LOAD_ONE}
        %sum = addi %v, %block : tile<i32>
        %t = store_ptr_tko weak %to, %sum {STORE_ONE}
        print_tko \"%d\", %block : tile<i32> -> token"
    );
    for device in [Device::cpu(), Device::cpu_checked()] {
        let (result, printed) = device.capture_output(|| run(&device, 4, &barrier(4, &add_the_last)));
        assert_eq!(result.unwrap()[..8], [0, 1, 2, 3, 3, 4, 5, 6]);
        assert_eq!(printed, "3012");
    }
    // The block that fails is reported, and not those that it leaves waiting.
    always_reported(13, &barrier(13, ""), &["out of bounds", "block (12, 0, 0)"]);
}

#[test]
fn a_barrier_that_is_never_reached_ends_at_the_step_limit() {
    let mut options = CpuOptions::default();
    options.step_limit = 100_000;
    assert_says(run(&Device::cpu_with(options), 4, &barrier(5, "")).unwrap_err(), &["limit of 100000 steps"]);
}
