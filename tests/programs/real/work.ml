(* For each number on a line: domains, fibres whose stacks grow, exceptions, and garbage. *)
type _ Effect.t += Give : int -> unit Effect.t

let rec descend depth =
  if depth = 0 then 0
  else (
    if depth mod 50 = 0 then Effect.perform (Give depth);
    String.length (string_of_int depth) + descend (depth - 1))

let churn n =
  let given = ref 0 in
  let handle (type a) (request : a Effect.t) =
    match request with
    | Give value -> Some (fun (rest : (a, _) Effect.Deep.continuation) -> given := !given + value; Effect.Deep.continue rest ())
    | _ -> None
  in
  let total = Effect.Deep.try_with descend (n * 3000) { effc = handle } in
  total + !given + try List.assoc n [] with Not_found -> 1

let () =
  try
    while true do
      let n = read_int () in
      let domains = List.init 2 (fun i -> Domain.spawn (fun () -> churn (n + i))) in
      Gc.full_major ();
      Printf.printf "%d\n%!" (List.fold_left (fun sum domain -> sum + Domain.join domain) (churn n) domains)
    done
  with End_of_file -> exit 3
