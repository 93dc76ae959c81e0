#pragma instrument name "Messages to nil"
#pragma instrument category "Languages"
#pragma instrument description "Each Objective-C message that is sent to nil, with its selector and its sender."
#pragma instrument point message(name string selector, symbol sender)

objc_runtime$target:::nil-message { message(arg0, ucaller); }
